"""The folder in which a caller runs a call is sealed, checked and shown like its arguments."""

from tests.harness import elsewhere
from tests.harness.auditor import Auditor


def test_a_calls_folder_is_part_of_its_evidence(blank_desk):
    desk = blank_desk.replace_settings(elsewhere.SETTINGS).start()
    made, run = elsewhere.submit(desk, "refund", arguments={"amount": 1}, cwd="/srv/shop")
    run.approve()
    assert elsewhere.act(desk, made, "claim").status_code == 200

    auditor = Auditor(desk)
    page, summary, offline = auditor.receipt(run)
    assert summary["cwd"] == auditor.table()[0]["cwd"] == "/srv/shop"
    assert "In the folder /srv/shop" in page and 'In the folder "/srv/shop"' in offline
    assert auditor.listed() == [made["id"]]

    for forged in ('"/tmp"', '""'):
        desk.sql(f"UPDATE traces_call SET cwd = '{forged}'")
        assert "the folder of" in desk.command("audit", "verify").stdout
        assert [(row["altered"], row["cwd"]) for row in auditor.rows()] == [(True, "")]
    desk.sql("""UPDATE traces_call SET cwd = '"/srv/shop"'""")
