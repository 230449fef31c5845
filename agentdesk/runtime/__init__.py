"""Everything that moves a run forward. To follow one run, read these in order:

    actions      a person or a program starts it, writes to it or cancels it
    dispatch     a worker is told to look at it, and a sweep makes up for lost messages
    loop         that worker takes a turn: `prompts` says what is sent, `replies` records the reply
    gate         each proposed call is vetted, judged, claimed, run and recorded
    decisions    people decide the calls that the gate holds, and the run goes on

An agent whose loop runs elsewhere comes to the gate through `external`, and `replays` and
`backtest` put past calls before it again. All of them read the settings from `in_force`.
"""
