"""Whose fault a failed model call is."""

import pytest

from harness.agents.gateway.failures import Cause, outage, refusal
from harness.agents.journal import Journal
from harness.agents.record import AgentLimits
from harness.errors import InfraError


@pytest.mark.parametrize(
    ("status", "text", "cause"),
    [
        (400, '{"message": "Budget has been exceeded!", "type": "budget_exceeded"}', Cause.OUTAGE),
        (400, "API key expired. Please renew the API key.", Cause.OUTAGE),
        (400, "This organization has been disabled.", Cause.OUTAGE),
        (400, "You exceeded your current quota", Cause.OUTAGE),
        (400, '{"code": "billing_hard_limit_reached"}', Cause.OUTAGE),
        (413, '{"code": "rate_limit_exceeded"}', Cause.OUTAGE),
        (413, "too large", Cause.OVERFLOW),
        (400, "Invalid schema for function 'get_billing_address'", Cause.BAD_REQUEST),
        (422, '{"input": "handle quotation marks"}', Cause.BAD_REQUEST),
    ],
)
def test_the_accounts_trouble_is_told_from_a_bad_request(status, text, cause):
    assert refusal(status, text).cause is cause


def test_only_the_call_that_began_last_decides():
    journal = Journal(AgentLimits())
    journal.call_ended(2.0, None)
    journal.call_ended(1.0, outage("it hung, and the client tried again"))
    journal.raise_for_outage()
    journal.call_ended(3.0, outage("the provider is down"))
    with pytest.raises(InfraError, match="is down"):
        journal.raise_for_outage()
