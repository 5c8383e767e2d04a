"""Files for the commands, and readers of what they write."""

import json
from html.parser import HTMLParser
from pathlib import Path


def write(rows, name="in.jsonl"):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return name


def records(text):
    return [json.loads(line) for line in text.splitlines()]


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(source)
        self.text = " ".join(self.text.split())
        self.charts = [tag["alt"].removeprefix("Chart: ") for tag in self.tags if "alt" in tag]

    def handle_starttag(self, tag, attributes):
        self.tags.append({"tag": tag, **dict(attributes)})

    def handle_data(self, data):
        self.text += data
