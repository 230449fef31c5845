"""The one path from a proposed call to its result.

    vetting     allowlist → parse → repair → schema → marks → business rule → preview
    judging     policy
    admission   approval
    ordering    a write waits for an earlier one of its turn that is held
    mcp_state   a call runs in its own run's session, or not at all
    claiming    policy again → claim
    execution   execute
    concluding  record
    recovery    retry → fall back → switch → escalate
    rehearsal   the same, for replays that touch nothing

Vetting and execution reach outside, so they hold no lock. Admission and claiming are each one
transaction. An error anywhere before the claim refuses the call.
"""
