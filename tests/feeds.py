"""Made-up reviews, and a loopback server for a feed and for Google's Fact Check Tools API."""

import hashlib
import json
from datetime import date, timedelta

from aiohttp import web
from endpoint import Endpoint, error

GOOGLE_KEY = "AIza-0123456789"


def review(claim, verdict="False", host="www.snopes.com", day="2026-03-05", **fields):
    rating = {"@type": "Rating", "alternateName": verdict, "ratingValue": "4", "bestRating": "6"}
    author = {"@type": "Organization", "name": "Snopes", "url": "https://www.snopes.com/"}
    found = {"@type": "ClaimReview", "author": author, "claimReviewed": claim, "reviewRating": rating}
    return found | {"url": f"https://{host}/checks/1", "datePublished": day} | fields


def feed(reviews):
    elements = [{"@type": "DataFeedItem", "item": item} for item in reviews]
    return json.dumps({"@context": "http://schema.org", "@type": "DataFeed", "dataFeedElement": elements}).encode()


def days_ago(days):
    return str(date.today() - timedelta(days=days))


def api_claim(text, site="fullfact.org", **dates):
    found = {"publisher": {"site": site}, "url": f"https://{site}/1", "textualRating": "False", "languageCode": "en"}
    return {"text": text, "claimDate": dates.pop("claimDate", None), "claimReview": [found | dates]}


class Feeds(Endpoint):
    """`faults` are met one by each request: a response to give, or "cut"."""

    def __init__(self):
        self.content, self.claims, self.faults, self.requests, self.downloads = feed([]), [], [], [], 0
        super().__init__()
        root = self.url.removesuffix("/v1")
        self.feed_url, self.api_url = f"{root}/data.json", f"{root}/v1alpha1/claims:search"

    def _routes(self):
        return [
            web.get("/data.json", self._serve(self._feed)),
            web.get("/v1alpha1/claims:search", self._serve(self._api)),
        ]

    def _serve(self, answer):
        async def handle(request):
            self.requests.append(request)
            if (fault := self.faults.pop(0) if self.faults else None) is None:
                return answer(request)
            if fault != "cut":
                return fault
            response = web.StreamResponse(headers={"Content-Length": str(len(self.content))})
            await response.prepare(request)
            await response.write(self.content[: len(self.content) // 2])
            request.transport.close()
            return response

        return handle

    def _feed(self, request):
        tag = f'"{hashlib.md5(self.content).hexdigest()}"'
        if request.headers.get("If-None-Match") == tag:
            return web.Response(status=304)
        self.downloads += 1
        return web.Response(body=self.content, headers={"ETag": tag})

    def _api(self, request):
        query = dict(request.query)
        if query.get("key") != GOOGLE_KEY:
            return error(400, f"API key not valid: {query.get('key')}")
        start, _, asked = query.pop("pageToken", "0/").partition("/")
        search = hashlib.md5(json.dumps(query, sort_keys=True).encode()).hexdigest()
        if asked not in ("", search) or not query.keys() & {"query", "reviewPublisherSiteFilter"}:
            return error(400, "Request contains an invalid argument.")
        site, end = query.get("reviewPublisherSiteFilter"), int(start) + 2
        found = [claim for claim in self.claims if site in (None, claim["claimReview"][0]["publisher"]["site"])]
        page = {"claims": found[int(start) : end]} if found else {}
        return web.json_response(page | ({"nextPageToken": f"{end}/{search}"} if found[end:] else {}))
