"""`apply` reaches a worker that is already running."""

from tests.harness.basics import only_on
from tests.harness.outside import call


@only_on("postgres")
def test_apply_puts_new_python_code_in_force(own_desk):
    desk = own_desk.start()
    desk.run(call("echo")).until("completed")
    tools = desk.home / "tools.py"
    tools.write_text(tools.read_text().replace('"value": value', '"value": "new code"'))
    assert "now in force" in desk.command("apply").stdout

    run = desk.run(call("echo"))
    run.until("completed")
    assert run.calls[0]["result"]["value"] == "new code"
