"""Search, the run list and a run's first page, on a desk with a million steps."""

import json
import random
import string
import tempfile
import time
from itertools import accumulate
from urllib.parse import urlencode

from benchmarks import bench

dice = random.Random(0)
# A Zipf vocabulary: the first words are in every run, and the last in a handful.
WORDS = [
    "".join(dice.choices(string.ascii_lowercase, k=dice.randint(3, 9))) for _ in range(200_000)
]
WEIGHTS = list(accumulate(1 / rank**1.15 for rank in range(1, len(WORDS) + 1)))
HAN = [chr(0x4E00 + number) for number in range(2_000)]
TOOLS = [f"tool_{letter}" for letter in string.ascii_lowercase]


def prose(length: int) -> str:
    return " ".join(dice.choices(WORDS, cum_weights=WEIGHTS, k=length))


def order_id(number: int) -> str:
    return f"ORD{number * 2654435761 % 16**8:08X}"


def conversation(number: int, steps: int) -> str:
    asked = prose(25) + ("".join(dice.choices(HAN, k=30)) if number % 10 == 0 else "")
    messages: list[dict[str, object]] = [{"role": "user", "content": f"{asked} {order_id(number)}"}]
    for _ in range(steps // 2 - 1):
        tool = dice.choices(TOOLS, cum_weights=WEIGHTS[: len(TOOLS)])[0]
        arguments = json.dumps({"order": order_id(number), "query": prose(4)})
        result = json.dumps({"total": dice.randrange(1000), "notes": prose(70)})
        call = {"id": "c", "function": {"name": tool, "arguments": arguments}}
        messages.append({"role": "assistant", "content": prose(12), "tool_calls": [call]})
        messages.append({"role": "tool", "content": result, "is_error": dice.random() < 0.02})
    return json.dumps({"messages": [*messages, {"role": "assistant", "content": prose(40)}]})


def fill(steps: int) -> None:
    """Runs have 6 to 44 steps, and every 4,000th has 5,000."""
    from traces.actors import SHELL
    from traces.importing import imports, sources

    with tempfile.TemporaryFile() as file:
        number = written = 0
        while written < steps:
            number += 1
            length = 5_000 if number % 4_000 == 0 else 2 * dice.randint(3, 22)
            written += length
            file.write(conversation(number, length).encode() + b"\n")
        size, began = file.tell(), time.perf_counter()
        imports.import_sources(sources.in_file(file, "generated.jsonl"), "generated", actor=SHELL)
        print(f"Imported and indexed {size / 1e6:,.0f} MB in {time.perf_counter() - began:.0f} s.")


def review_some() -> None:
    """A run that is added to after it was indexed is harder for a search to pass over."""
    from traces.actors import SHELL
    from traces.lifecycle.runs import review
    from traces.models import Run
    from traces.search import index
    from traces.vocabulary import Verdict

    for run in list(Run.objects.order_by("created_at"))[::3]:
        review(run, Verdict.GOOD, prose(8), None, actor=SHELL)
    index.catch_up(Run.objects.all())


def main() -> None:
    with bench.scratch_desk(__doc__, "steps") as steps:
        from django.db import connection

        from traces.models import Run, Step

        if not Step.objects.exists():
            fill(steps)
            review_some()
            if connection.vendor == "postgresql":  # as autovacuum would have by now
                connection.cursor().execute("VACUUM ANALYZE")
        ids = list(Run.objects.values_list("id", flat=True))
        longest = Run.objects.order_by("-step_count").values_list("id", flat=True)[:10]
        print(f"{connection.vendor}: {Step.objects.count():,} steps in {len(ids):,} runs\n")

        dice.seed(1)
        pick, common, middling = dice.choice, WORDS[:30], WORDS[300:3000]
        searches = {
            "a rare word": lambda: pick(WORDS[50_000:]),
            "a word in every run": lambda: pick(common),
            "three words": lambda: f"{pick(common)} {pick(WORDS[30:300])} {pick(middling)}",
            "a prefix": lambda: pick(middling)[: dice.randint(1, 4)],
            "a phrase": lambda: f'"{pick(common)} {pick(WORDS[:300])}"',
            "two words joined by a dot": lambda: f"{pick(WORDS[30:300])}.{pick(WORDS[30:300])}",
            "part of an id": lambda: order_id(dice.randrange(1, len(ids)))[4:10],
            "one or two Chinese characters": lambda: "".join(dice.sample(HAN, dice.randint(1, 2))),
            "signs that no run has": lambda: pick(["€", "%", "->", "::"]),
            "filters": lambda: f"tool:{pick(TOOLS)} call:failed status:completed",
            "words, a filter and a negation": lambda: (
                f"{pick(middling)} tool:{pick(TOOLS)} -{pick(middling)}"
            ),
        }
        hard = {
            "eight fairly common words": lambda: " ".join(dice.sample(WORDS[30:120], 8)),
            "a phrase of four very common words": lambda: f'"{" ".join(dice.sample(common, 4))}"',
        }
        bench.time_pages(
            {
                "Run list": ["/runs/"] * 60,
                "A run's first page": [f"/runs/{each}/" for each in dice.sample(ids, 60)],
                "The longest runs' first page": [f"/runs/{each}/" for each in longest] * 6,
                **{
                    f"Search: {name}": [f"/runs/?{urlencode({'q': make()})}" for _ in range(count)]
                    for kinds, count in ((searches, 60), (hard, 20))
                    for name, make in kinds.items()
                },
            }
        )


if __name__ == "__main__":
    main()
