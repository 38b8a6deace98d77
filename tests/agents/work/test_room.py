import random

from hypothesis import given
from hypothesis import strategies as st

from harness.agents.work.room import describe, fitting

OLD_FOLDERS = {"src", "src/shop"}
PATHS = st.lists(st.sampled_from(["src", "shop", "out", "a1.py", "a2.py", "b.txt", "*.py"]), min_size=1, max_size=4)


@given(weights=st.dictionaries(PATHS.map("/".join), st.integers(1, 100)), budget=st.integers(0, 500))
def test_what_is_kept_fits_and_nothing_is_dropped_without_need(weights, budget):
    kept = fitting(weights, budget, OLD_FOLDERS)
    assert kept <= weights.keys() and sum(weights[path] for path in kept) <= budget
    assert kept == weights.keys() or sum(weights.values()) > budget
    assert kept == fitting(dict(reversed(weights.items())), budget, OLD_FOLDERS)


def test_a_fix_outlives_bulk_whose_names_follow_no_pattern():
    draw = random.Random(1)

    def name():
        return "".join(draw.choices("abcdefghijklmnopqrstuvwxyz", k=8))

    fix = {"helper.py": 1, "src/shop/tax.py": 5, "src/shop/rates/__init__.py": 1}
    bulk = [f"{name()}/result" for _ in range(3000)] + [f"src/shop/{name()}.json" for _ in range(3000)]
    bulk += [f"src/shop/rates/{name()}/{name()}.py" for _ in range(3000)]
    assert fitting(fix | dict.fromkeys(bulk, 1), 2500, OLD_FOLDERS) == fix.keys()


def test_any_name_can_be_stored_in_the_note():
    assert "caf\\udce9\\n" in describe({"caf\udce9\n": 1}).encode().decode()


def test_a_fix_outlives_bulk_of_its_own_kind_in_its_own_folder():
    draw = random.Random(1)
    bulk = [f"src/shop/t_{draw.getrandbits(128):032x}.py" for _ in range(3000)]
    assert fitting(dict.fromkeys(["src/shop/tax.py", *bulk], 1), 2500, OLD_FOLDERS) == {"src/shop/tax.py"}
