"""Reading a desk's evidence as an auditor does: on its pages, in its downloads, and offline."""

import csv
import html
import io
import json
import re


def text_of(page):
    main = page.partition("<main")[2].partition(">")[2]
    return " ".join(html.unescape(re.sub("<[^>]+>", "", main)).split())


class Auditor:
    def __init__(self, desk):
        self.desk, self.session = desk, desk.session("auditor")

    def read(self, path):
        return text_of(self.desk.page(path, by="auditor"))

    def download(self, file, query=""):
        """Through the export menu of the executions page with that query."""
        page = self.desk.page(f"/audit/executions/?{query}", by="auditor")
        action = html.unescape(re.search('action="(/audit/download/[^"]*)"', page)[1])
        response = self.session.submit(action, file=file)
        assert response.status_code == 200, response.text
        return response.text

    def rows(self, query=""):
        lines = self.download("executions.jsonl", query).splitlines()
        return [json.loads(line) for line in lines[:-1]]

    def table(self, query=""):
        text = self.download("executions.csv", query).removeprefix("\ufeff")
        return list(csv.DictReader(io.StringIO(text)))

    def listed(self, query=""):
        """The calls that the filters find, which every view of them must agree on."""
        page = self.desk.page(f"/audit/executions/?{query}", by="auditor")
        calls = re.findall(r'href="/audit/receipts/\w+/(\w+)/"', page)[::-1]
        assert calls == [row["call"] for row in self.rows(query)]
        assert calls == [row["call"] for row in self.table(query)]
        verified = self.verify(self.download("evidence.jsonl", query)).stdout
        assert calls == list(dict.fromkeys(re.findall(r"^  (call_\w+),", verified, re.MULTILINE)))
        return calls

    def receipt(self, run, number=0):
        """The page's text, the signed file's summary, and what verifying the file prints."""
        path = f"/audit/receipts/{run.id}/{run.calls[number]['id']}/"
        signed = self.session.submit(path).text
        verified = self.verify(signed)
        assert verified.returncode == 0, verified.stdout
        return self.read(path), json.loads(signed.partition("\n")[0])["receipt"], verified.stdout

    def verify(self, text, *options):
        (file := self.desk.home / "download.jsonl").write_text(text)
        return self.desk.command("audit", "verify", "--file", file, *options)
