"""The one path from a proposed call to its result.

    vetting     allowlist → parse → repair → schema → business rule → preview
    judging     policy
    admission   approval
    claiming    policy again → claim
    execution   execute → record
    recovery    retry → fall back → switch → escalate
    rehearsal   the same, for replays that touch nothing

Vetting and execution reach outside, so they hold no lock. Admission and claiming are each one
transaction. An error anywhere before the claim refuses the call.
"""
