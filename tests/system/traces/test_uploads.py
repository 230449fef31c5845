"""Uploads on a desk of real processes."""

from tests.uploads.test_uploads import chats, send


def test_an_upload_outlives_the_processes_that_took_it_and_began_it(own_desk):
    settings = own_desk.settings_file
    settings.write_text(settings.read_text().replace("lease_s = 30", "lease_s = 2"))
    desk = own_desk.start()
    path = send(desk, chats(600))
    desk.eventually(lambda: "so far" in desk.page(path))
    desk.kill()
    assert desk.sql("SELECT count(*) FROM traces_run")[0][0] < 600

    assert "imported 600 runs with 600 calls." in desk.start().report(path)
    assert desk.sql("SELECT count(*) FROM traces_run")[0][0] == 600
    assert desk.sql("SELECT count(*) FROM uploads_chunk")[0][0] == 0
