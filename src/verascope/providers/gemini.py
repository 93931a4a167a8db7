"""gemini:NAME."""

from verascope.backends.gemini_wire import GeminiWire
from verascope.providers.hosted import Hosted


class Gemini(Hosted):
    wire = GeminiWire()
    client = "verascope.backends.gemini_client:GeminiClient"
    default_url = "https://generativelanguage.googleapis.com"
    key_variable, url_variable = "GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"
