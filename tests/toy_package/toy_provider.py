"""A provider from another package: `toy:N` spells the first N letters of a word backwards."""

from contextlib import nullcontext

from verascope.extend import Provider
from verascope.schemas.records import Answer, Outcome, Response


class Speller:
    def __init__(self, letters):
        self.letters = letters

    def run(self, jobs, deliver):
        for job in jobs:
            text = job.request.prompt.split()[-1][: self.letters][::-1]
            deliver([Answer(job.request, rerun, Response(Outcome.ANSWERED, text)) for rerun in job.reruns])


class Toy(Provider):
    def resolve(self, model, context):
        return context.snapshot(model, source="toy", revision="1")

    def executor(self, model, snapshot, context):
        return nullcontext(Speller(int(model.name.removeprefix("toy:"))))
