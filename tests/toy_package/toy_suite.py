"""A suite from another package: can the model spell a word backwards?"""

import polars as pl

from verascope.extend import Estimate, Figure, Planned, Suite, items_of, metric_rows, metrics_frame
from verascope.schemas.records import Request


class Spelling(Suite):
    name = "spelling"
    title = "Spelling backwards"
    figures = (Figure("spelt", "Words spelt rightly", worse="falls", least=5, is_headline=True),)
    columns = {"word": pl.String, "is_right": pl.Boolean}  # noqa: RUF012

    def read_inputs(self, run):
        count = run.settings.options.get(self.name, {}).get("words", 20)
        run.write("words", pl.DataFrame({"word": ["a" * n + "b" for n in range(count)]}))

    def planned(self, run, snapshot):
        for word in run.table("words")["word"]:
            yield Planned(Request(f"Spell backwards: {word}", snapshot.form, 0, 40), {"word": word})

    def read(self, item, response):
        return {"is_right": response.text == item.keys["word"][::-1] if response.text else None}

    def analyse(self, run, workers):
        rows = []
        for _, snapshot in run.models:
            right = run.table("spelling_responses").filter(model=snapshot.name)["is_right"].drop_nulls()
            figures = {"spelt": Estimate(right.mean(), None, None, len(right))}
            rows += metric_rows(self.name, snapshot.name, snapshot.id, "", "all", figures)
        run.write("spelling_metrics", metrics_frame(rows))

    def pair(self, sides, pairing):
        frames = (side.rows("spelling_responses").rename({"word": "item"}) for side in sides)
        pairing.add(self.name, *(items_of(frame, {"spelt": pl.col("is_right")}) for frame in frames))
