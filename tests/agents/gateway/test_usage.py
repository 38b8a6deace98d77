"""Each provider's way to count tokens gives the same tokens and the same cost."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from harness.agents.gateway.reading import Reply
from harness.agents.gateway.usage import Price, Usage, read_usage

PRICE = Price(input=4, output=10, cache_read=0.4, cache_write=5, cache_write_1h=8)


def chat(fresh, read, written, said, thought):
    return {
        "prompt_tokens": fresh + read + written,
        "completion_tokens": said + thought,
        "total_tokens": fresh + read + written + said + thought,
        "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
        "completion_tokens_details": {"reasoning_tokens": thought},
    }


def responses(*counts):
    renamed = {"prompt": "input", "completion": "output", "total": "total"}
    return {renamed[name.split("_")[0]] + name[name.index("_") :]: value for name, value in chat(*counts).items()}


def xai(fresh, read, written, said, thought):
    return chat(fresh, read, written, said, thought) | {"completion_tokens": said}


def gemini_as_chat(*counts):
    return xai(*counts) | {"completion_tokens_details": None}


def deepseek(fresh, read, written, said, thought):
    cache = {"prompt_cache_hit_tokens": read, "prompt_cache_miss_tokens": fresh + written}
    return (
        chat(fresh, read, written, said, thought) | cache | {"prompt_tokens_details": {"cache_write_tokens": written}}
    )


def anthropic(fresh, read, written, said, thought):
    return {
        "input_tokens": fresh,
        "output_tokens": said + thought,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "cache_creation": {"ephemeral_5m_input_tokens": written, "ephemeral_1h_input_tokens": 0},
        "output_tokens_details": {"thinking_tokens": thought},
    }


def with_one_iteration(*counts):
    return anthropic(*counts) | {"iterations": [anthropic(*counts) | {"type": "message"}]}


def compacted(fresh, read, written, said, thought):
    last = anthropic(fresh, 0, written, said, 0)
    return last | {
        "iterations": [anthropic(0, read, 0, thought, 0) | {"type": "compaction"}, last | {"type": "message"}]
    }


def litellm(fresh, read, written, said, thought):
    cache = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
    iterations = compacted(fresh, read, written, said, thought)["iterations"]
    return chat(fresh, read, written, said, thought) | cache | {"iterations": iterations}


SHAPES = [chat, responses, xai, gemini_as_chat, deepseek, anthropic, with_one_iteration, compacted, litellm]
COUNT = st.integers(0, 3) | st.integers(0, 10**6)


@pytest.mark.parametrize("shape", SHAPES)
@given(fresh=COUNT, read=COUNT, written=COUNT, said=COUNT, thought=COUNT)
@example(fresh=20_000, read=0, written=80_000, said=20, thought=5000)
@example(fresh=1, read=300, written=0, said=500, thought=300)
def test_every_token_is_counted_once_at_its_own_rate(shape, fresh, read, written, said, thought):
    usage = read_usage(shape(fresh + 1, read, written, said, thought))
    assert usage == Usage(fresh + 1, said + thought, read, written)
    dollars = 4 * (fresh + 1) + 0.4 * read + 5 * written + 10 * (said + thought)
    assert PRICE.of(usage) == pytest.approx(dollars / 1e6)


@pytest.mark.parametrize(
    ("reported", "usage"),
    [
        ({"prompt_tokens": 100, "completion_tokens": 20, "reasoning_tokens": 5000}, Usage(100, 5020)),
        ({"prompt_tokens": 100, "total_tokens": 150}, Usage(100, 50)),
        ({"prompt_tokens": "100", "completion_tokens": 20.0, "total_tokens": -1}, Usage(100, 20)),
        ({"prompt_tokens": 0, "input_tokens": 7, "completion_tokens": 0, "output_tokens": 2}, Usage(7, 2)),
        ({"prompt_tokens": 9, "completion_tokens": 2, "cache_read_input_tokens": 500}, Usage(9, 2, 500)),
        (
            {"prompt_tokens": 90, "completion_tokens": 2, "cache_read_input_tokens": 50, "total_tokens": 142},
            Usage(90, 2, 50),
        ),
        (
            {"promptTokenCount": 90, "cachedContentTokenCount": 50, "candidatesTokenCount": 2, "thoughtsTokenCount": 7},
            Usage(40, 9, 50),
        ),
        ({"total_tokens": 150}, Usage(unsorted=150)),
        ({"prompt_tokens": 100, "completion_tokens": -5}, None),
        ({"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}, None),
    ],
)
def test_rarer_ways_to_count(reported, usage):
    assert read_usage(reported) == usage


def test_a_write_for_an_hour_has_its_own_rate():
    lifetimes = {"ephemeral_5m_input_tokens": 400_000, "ephemeral_1h_input_tokens": 600_000}
    usage = read_usage(anthropic(0, 0, 10**6, 0, 0) | {"cache_creation": lifetimes})
    assert PRICE.of(usage) == pytest.approx(0.4 * 5 + 0.6 * 8)
    assert Price(input=4, output=10, cache_write=5).of(usage) == pytest.approx(5)


def test_tokens_of_unknown_kind_have_no_price():
    assert PRICE.of(Usage(unsorted=150)) is None


def anything(names):
    leaves = st.none() | st.booleans() | st.integers() | COUNT | st.floats() | st.text(max_size=3) | st.just(10**400)
    keys = st.sampled_from(sorted(names))
    values = st.recursive(leaves, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=3))
    return st.dictionaries(keys, values, max_size=8)


USAGE_NAMES = {name for shape in SHAPES for name in shape(1, 1, 1, 1, 1)} | {"cached_tokens", "type"}
EVENT_NAMES = {"type", "error", "code", "choices", "message", "delta", "content", "response", "usage", "tool_calls"}


@settings(max_examples=200)
@given(reported=anything(USAGE_NAMES), total=COUNT)
def test_odd_counts_never_crash_and_never_come_to_less_than_the_total(reported, total):
    usage = read_usage(reported | {"total_tokens": total}) or Usage()
    assert min(usage) >= 0 and usage.tokens >= total
    assert (PRICE.of(usage) or 0) >= 0


@settings(max_examples=200)
@given(event=anything(EVENT_NAMES))
def test_an_event_that_does_not_end_an_answer_never_passes_for_one(event):
    reply = Reply()
    reply.add(event)
    reply.finish("it ended early")
    assert reply.failure and (reply.usage is None or reply.usage.tokens > 0)
