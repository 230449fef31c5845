"""Search gives the same answers on both databases, before and after a run is indexed."""

import base64
import fnmatch
import json
import random
import re
import uuid
from importlib import import_module

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from hypothesis import given
from hypothesis import strategies as st

from tests.harness.outside import Http, call
from traces.search import snippets, words
from traces.search.needles import Needle

TEXTS = {
    "english": "The Refunded orders were re-opened at the Café on Hauptstraße.",
    "ids": "Flight HAT229 for mia_li_3668, ref 9f3c2a71-77be.",
    "chinese": json.dumps({"note": json.dumps({"text": "客户要求退款并道歉"})}),
    "japanese": "注文をキャンセルしました",
    "korean": "환불을 요청합니다 🚀",
    "code": "git push --force; a->b ≠ c",
    "book": "यह किताब है। مُحَمَّد",
    "tower": "कुतुब मीनार",
    "numbers": '{"tolerance": 0.00001, "amount": 1e3}',
    "apart": "orders came late, and nothing was refunded; 退货，款式 $$$",
}
PIECES = [
    "re",
    "fund",
    "é",
    "ß",
    "A1",
    "23",
    "退",
    "款",
    " ",
    " ",
    "-",
    "_",
    "€",
    "…",
    "क",
    "ि",
    "\0",
    "\ud800",
    "İ",
    "Ａ",
]
MOST_QUERIES = 20  # for a page of long runs, which may be read in two goes
texts = st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join)


@pytest.fixture
def find(desk):
    """Searches among runs that each hold one of the texts, and gives their names."""
    chats = [
        {"name": name, "messages": [{"role": "user", "content": text}]}
        for name, text in TEXTS.items()
    ]
    desk.upload(chats, agent="texts")
    return lambda q: {run["context"]["name"] for run in desk.list("/runs", q=q)}


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("REFUND order", "english apart"),
        ("funded", ""),
        ("9f", "ids"),  # two letters might begin the random part of a run's id, but a 9 cannot
        ('"refunded orders"', "english"),
        ("“refunded orders”", "english"),
        ('"refunded order"', ""),
        ('refund -"refunded orders"', "apart"),
        ("refund -late", "english"),
        ("cafe HAUPTSTRASSE re-open", "english"),
        ("were.r re.op re.ope re.open opened.at refunded.order", "english"),
        ("refunded.orderly", ""),
        ("T229", "ids"),
        ("T229 -3c2a71", ""),
        ('"tolerance 1e-05" 1000', "numbers"),
        ("ia_li_36 2a71-77", "ids"),
        ("退款", "chinese"),
        ("款", "chinese apart"),
        ("要求退款并", "chinese"),
        ("キャンセル", "japanese"),
        ("환 요청 🚀", "korean"),
        ("$$$", "apart"),
        ("$$$$", ""),
        ("; $", "apart"),
        ("orders -$", "english"),
        ("-> --force ≠", "code"),
        ("=", ""),
        ("किताब محمد", "book"),
        ('कि "किताब है"', "book"),
        ("ताब", ""),
    ],
)
def test_words(desk, find, query, expected):
    assert find(query) == set(expected.split())
    desk.index()
    assert find(query) == set(expected.split())


def test_every_part_of_a_run_is_found_and_leads_to_its_step(desk):
    turn = {"content": "inturn", "tool_calls": [call("lookup", q="inarguments"), call("lookup")]}
    answers = {"lookup": [{"a": ["inresult"]}, Http("inerror", 400)]}
    run = desk.run(turn, call("refund", amount=1), answers=answers, context={"k": "incontext"})
    desk.decide(run.pending()[0], "reject", reason="inreason")
    run.until("completed")
    run.post("review", {"verdict": "bad", "failure_class": "misread", "note": "innote"})

    everything = f"inturn inarguments inresult inerror incontext inreason innote {run.id[6:14]}"
    assert desk.search(everything) == [run.id]
    desk.index()
    assert desk.search(everything) == [run.id]
    assert desk.search(run.calls[0]["id"]) == [run.id]
    (found,) = desk.list("/runs", q="inreason")
    decision = next(step for step in run.steps if step["kind"] == "decision")
    assert found["matches"] == [{"step": decision["id"], "span": None, "text": "inreason"}]
    page = desk.page("/runs/?q=inreas")
    assert "<mark>inreas</mark>on" in page
    assert f"#step-{decision['id'].rpartition('-')[2]}" in page
    assert desk.search("inreason", by="agent") == []


def test_filters(desk):
    word = f"w{uuid.uuid4().hex}"
    rejected = desk.run([call("lookup"), call("refund", amount=1)], input=word)
    desk.decide(rejected.pending()[0], "reject")
    rejected.until("completed")
    rejected.post("review", {"verdict": "bad", "failure_class": "misread"}, by="admin")
    failed = desk.run(call("nonesuch"), Http("", 401), input=word, by="agent")
    failed.until("failed")

    for query, expected in {
        "status:FAILED": [failed],
        "error:misread tool:refund": [rejected],
        "error:model_error tool:refund": [],
        "tool:refund tool:lookup call:rejected": [],
        "tool:lookup tool:refund call:rejected,succeeded": [rejected],
        "status:failed,completed": [failed, rejected],
        "-status:failed": [rejected],
        "agent:support": [failed, rejected],
        "agent:other": [],
        "agent:other,supp*": [failed, rejected],
        "agent:upp*": [],
        "tool:ref*": [rejected],
        "tool:REF*,fund*": [],
        "tool:none*,lookup": [failed, rejected],
        "-tool:zzz*": [failed, rejected],
        "tool:lookup tool:refund": [rejected],
        "tool:refund call:rejected risk:l3": [rejected],
        "tool:lookup call:rejected": [],
        "-risk:L3": [failed],
        "error:unknown_tool error:model_error error:planning": [failed],
        "error:misread verdict:bad": [rejected],
        "verdict:none": [failed],
        "by:approver by:operator by:admin": [rejected],
        "-by:operator": [failed],
        "after:1h before:2999-01-01 mode:live": [failed, rejected],
        "before:1d": [],
    }.items():
        assert desk.search(f"{word} {query}") == [run.id for run in expected], query


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("colour:red", "Valid filters: status:, agent:"),
        ("status:done", "queued, running, waiting"),
        ("after:0001-01-01T00:00+23:00", "2026-03-01"),
        ("tool:", "Give a value"),
        ("a " * 17, "16 words"),
    ],
)
def test_a_wrong_filter_says_what_is_valid(desk, query, words):
    refusal = desk.api("GET", "/runs", q=query)
    assert (refusal.status_code, words in refusal.json()["error"]["message"]) == (422, True)
    assert words in desk.session("viewer").get("/runs/", params={"q": query}).text


def test_no_query_breaks_it(desk, find):
    bits = [
        *"\"'-*:,\\%_()&|!^ \0\n\u0301",
        "tool:",
        "agent:",
        "by:",
        "after:",
        "NEAR",
        "退",
        "9" * 30,
        "a",
    ]
    dice = random.Random(0)
    for _ in range(150):
        query = "".join(dice.choices(bits, k=dice.randint(1, 6)))
        answer = desk.api("GET", "/runs", q=f"agent:texts {query}", limit=1)
        assert answer.status_code in (200, 422), query


def test_common_words_and_filters_page_through_everything(desk):
    word = f"w{uuid.uuid4().hex}"
    turn = {"role": "assistant", "tool_calls": [call(word)]}
    desk.upload(
        [[{"role": "user", "content": f"{word} {word[::-1] * (n > 6)}"}, turn] for n in range(520)]
    )
    assert len(set(desk.search(f"{word} tool:{word}"))) == 520
    assert len(desk.search(f"{word} -{word[::-1][:20]}")) == 7


def upload_indexed(desk, conversations, first=0):
    """Each is the texts of a run's messages. Gives the runs' agent; their context numbers them."""
    agent = uuid.uuid4().hex
    chats = [
        {"n": n, "messages": [{"role": "user", "content": text} for text in texts]}
        for n, texts in enumerate(conversations, first)
    ]
    desk.upload(chats, agent=agent)
    desk.index()
    return agent


def count_queries(desk, *paths):
    client, counts = Client(headers={"host": "localhost"}), []
    client.cookies["sessionid"] = desk.cookies["viewer"]
    desk.index()
    client.get("/runs/")  # The first request reads the settings.
    for path in paths:
        with CaptureQueriesContext(connection) as captured:
            assert client.get(path).status_code == 200
        counts.append(len(captured))
    return counts


def numbers(desk, query):
    return {run["context"]["n"] for run in desk.list("/runs", q=query)}


def test_words_that_many_runs_share_find_exactly_their_runs(desk):
    dice, said = random.Random(2), []
    for count, trees in [(200, ["ashen", "elmen"]), (120, ["ashen", "elmen", "oaken"])]:
        batch = [[tree for tree in trees if dice.random() < 0.9] for _ in range(count)]
        upload_indexed(desk, [[" ".join(["A wood:", *each])] for each in batch], len(said))
        said += batch
    ash, elm, oak = ({n for n, each in enumerate(said) if tree in each} for tree in trees)
    assert min(len(ash), len(elm)) > 250  # too many to be picked by id

    def check():
        assert numbers(desk, "ashen elmen oaken") == ash & elm & oak
        assert numbers(desk, "ashen elmen -oaken") == ash & elm - oak
        assert numbers(desk, "oaken -nowhere") == oak
        assert numbers(desk, "ashen nowhere") == set()

    check()  # the newest runs have the words, so they are guessed at
    agent = upload_indexed(desk, [["A field."]] * 50, len(said))
    check()  # and now they are looked up

    latecomer = desk.list("/runs", q=f"agent:{agent}")[0]
    desk.api("POST", f"/runs/{latecomer['id']}/review", {"verdict": "good", "note": "ashen elmen"})
    assert desk.get("/runs", q="ashen", limit=1)["items"][0]["id"] == latecomer["id"]
    desk.index()  # its words are in a second passage
    assert desk.get("/runs", q="ashen", limit=1)["items"][0]["id"] == latecomer["id"]


def test_a_run_does_not_take_on_the_words_that_were_indexed_in_between_its_own(desk):
    early, between, *notes = (f"w{uuid.uuid4().hex}"[:20] for _ in range(5))
    (run,) = desk.search(f"agent:{upload_indexed(desk, [[early]])}")
    for count, note in enumerate(notes, 1):
        upload_indexed(desk, [[between]], 1)
        desk.api("POST", f"/runs/{run}/review", {"verdict": "good", "note": note})
        desk.index()

        for late in notes[:count]:
            assert numbers(desk, f"{early} {late} -{between}") == {0}
            assert numbers(desk, f"{late} {early}") == {0}
            assert numbers(desk, f"{early} -{late}") == set()
        assert numbers(desk, f"{early} {between}") == set()


def test_runs_that_were_indexed_before_an_upgrade_are_still_found(desk):
    upload_indexed(desk, [["ashen elmen"], ["ashen"], ["elmen"], *[["oaken"]] * 3])
    # Later migrations cannot be undone, so this does to the rows what that one did.
    with connection.schema_editor() as editor:
        import_module("traces.migrations.0006_passage_range").empty_index(None, editor)
    desk.sql("UPDATE traces_run SET first_passage = 0, penultimate_passage = 0, last_passage = 0")

    assert numbers(desk, "ashen elmen") == {0}
    desk.index()
    assert numbers(desk, "ashen.elm") == {0}


@pytest.mark.parametrize(("runs", "length"), [(361, 1), (13, 410)])
def test_a_word_in_all_new_runs_is_found_in_the_few_old_ones_that_have_it(desk, runs, length):
    word, having = f"w{uuid.uuid4().hex}"[:20], [0, runs // 2, runs - 1]
    endings = [f"{word}s" if n in having else "nothing" for n in range(runs)]
    old = upload_indexed(desk, [[*["filler"] * (length - 1), ending] for ending in endings])
    upload_indexed(desk, [[word]] * 50)

    first = desk.get("/runs", q=f"agent:{old} {word}", limit=2)
    second = desk.get("/runs", q=f"agent:{old} {word}", limit=2, cursor=first["next"])
    found = first["items"] + second["items"]
    assert sorted(run["context"]["n"] for run in found) == having
    assert {run["matches"][0]["step"].rpartition("-")[2] for run in found} == {str(length)}
    # The longer word is in the same old runs, but in no new ones.
    looked_up, guessed = count_queries(
        desk, *(f"/runs/?q=agent:{old}+{word}{s}" for s in ("s", ""))
    )
    assert guessed <= looked_up + 5  # one round of reading is wasted


def test_a_long_run_is_searched_to_its_end(desk):
    dice, agent = random.Random(1), uuid.uuid4().hex
    said = [f"{'ß filler ' * dice.randrange(150)}seen{n}x here{n}x" for n in range(1, 501)]
    said[-1] += " $$$"
    desk.upload([[{"role": "user", "content": text} for text in said]], agent=agent)
    desk.index()

    def steps(query):
        found = desk.list("/runs", q=f"agent:{agent} {query}")
        return [int(m["step"].rpartition("-")[2]) for each in found for m in each["matches"]]

    for a, b in [
        (100, 101),
        (101, 500),
        *(sorted(dice.sample(range(1, 501), 2)) for _ in "abcdef"),
    ]:
        assert steps(f'here{b}x "seen{a}x here{a}x"') == [a, b]
        assert steps(f'seen{a}x -"seen{b}x here{b}x"') == []
        assert steps(f'seen{a}x -"here{b}x seen{b}x"') == [a]
    assert steps("$$$") == [500]


def test_megabytes_without_a_space_are_indexed(desk):
    blob = base64.urlsafe_b64encode(random.Random(3).randbytes(2_100_000)).decode()
    agent = upload_indexed(desk, [[f"{blob}-trailer"]])
    assert numbers(desk, f"agent:{agent} trailer") == {0}


def test_more_and_longer_runs_take_no_more_queries(desk):
    def chat(agent, number, calls):
        said = [{"role": "user", "content": f"Begin {number}."}]
        for n in range(calls):
            said.append({"role": "assistant", "tool_calls": [call("lookup", id="c")]})
            said.append({"role": "tool", "content": f"{'filler ' * 60} {agent * (n == calls - 1)}"})
        return [*said, {"role": "assistant", "content": "Done."}]

    runs, searches = [], []
    for lengths in ([1], [*[3] * 30, *[200] * 12]):
        agent = uuid.uuid4().hex
        desk.upload([chat(agent, *each) for each in enumerate(lengths)], agent=agent)
        (last,) = desk.search(f'agent:{agent} "begin {len(lengths) - 1}"')
        runs += [f"/runs/{last}/", f"/runs/?q=agent:{agent}"]
        queries = [f"begin+{agent}", f'"filler+{agent}"+tool:lookup+-nowhere']
        searches += [f"/runs/?q=agent:{agent}+{each}" for each in queries]
    wordy = f"{searches[0]}+done+filler+lookup+-nowhere+-nothing"
    counts = count_queries(desk, *runs, wordy, *searches)
    assert counts[:2] == counts[2:4]
    assert counts[4] == counts[5]
    assert max(counts[5:]) <= MOST_QUERIES, counts


@given(texts, texts, st.booleans())
def test_the_index_never_hides_a_match_and_a_snippet_marks_it(text, sought, quoted):
    needle, folded = Needle.of(sought, quoted=quoted), words.fold(text)
    terms = " ".join(document.terms for document in words.documents({1: text})).split()

    def has(term):
        return fnmatch.filter(terms, term)

    if needle.is_in(folded):
        assert not needle.options or any(all(map(has, option)) for option in needle.options)
        assert any(marked for _, marked in snippets.cut(text, folded, [needle]))
    else:
        assert not (needle.exact_term and has(needle.exact_term))


def test_terms_stay_as_they_are_stored():
    (document,) = words.documents({1: "Café re-opened HAT229 -> €5 ≠ 退款 🚀 किताब " + "x" * 30})
    assert document.checksum == 2995837913, "Other terms need a migration that empties the index."


@pytest.mark.parametrize("length", range(2, 8))
def test_the_index_tells_joined_words_from_the_same_words_apart(length):
    terms = Needle.of(f"cancel_{'booking'[:length]}", quoted=False).options[0]

    def fits(text):
        (document,) = words.documents({1: text})
        return all(fnmatch.filter(document.terms.split(), term) for term in terms)

    assert fits("please cancel_booking now")
    assert not fits("please cancel the booking")


def test_the_index_tells_signs_that_touch_from_the_same_signs_apart():
    terms = set(Needle.of("->", quoted=False).options[0])
    touching, apart = (next(words.documents({1: text})).terms.split() for text in ("a->b", "- >"))
    assert terms <= set(touching)
    assert not terms <= set(apart)


def test_a_phrase_of_emoji_is_not_sought_in_every_way_that_it_could_be_split():
    assert not Needle.of(f"{'🚀' * 30}x", quoted=True).is_in(f"x {'🚀' * 300}")


@given(st.lists(st.sampled_from(["a", "ab", "b", " ", "-", " " * 40]), max_size=14).map("".join))
def test_words_match_where_a_regular_expression_says(text):
    for sought, quoted, expression in [
        ("ab", False, r"\bab"),
        ("a", True, r"\ba\b"),
        ("a-a", False, r"\ba\W{1,40}a"),
        ("a a b", True, r"\ba\W{1,40}a\W{1,40}b\b"),
        ("--", False, "--"),
    ]:
        expected = [found.span() for found in re.finditer(expression, text)]
        assert list(Needle.of(sought, quoted=quoted).spans(text)) == expected


def test_an_id_is_whole_wherever_a_long_text_is_cut():
    name = "9f3c2a71-77be-4c0d-a1b2-00ff11ee22dd"
    terms = set(Needle.of(name[3:-3], quoted=False).options[1])
    for before in (*range(29_950, 30_010), *range(30_950, 31_010)):
        documents = words.documents({1: f"{' ' * before}{name}{' y' * 900}"})
        assert any(terms <= set(document.terms.split()) for document in documents)


@pytest.mark.parametrize("filler", ["x ", "x-"])
@pytest.mark.parametrize(
    "phrase", ["->>", "red green blue", "".join(f"c{n:<30}" for n in range(45))], ids=len
)
def test_a_phrase_is_found_wherever_a_long_text_is_cut(phrase, filler):
    terms = set(Needle.of(" ".join(phrase.split()), quoted=True).options[0])
    for before in (*range(29_500, 30_900, 100), *range(30_900, 31_020, 3)):
        documents = words.documents({1: filler * (before // 2) + f"{phrase} " + "y " * 900})
        assert any(terms <= set(document.terms.split()) for document in documents)
