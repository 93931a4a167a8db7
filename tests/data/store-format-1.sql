BEGIN TRANSACTION;
CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT NOT NULL);
INSERT INTO "facts" VALUES('fact','[1, 2]');
CREATE TABLE requests (id TEXT PRIMARY KEY, request TEXT NOT NULL);
INSERT INTO "requests" VALUES('5699095a0eb4340c0b84313ae10dc72f0f28b5ddda8c317cb9fa70a293776cf6','{"prompt": "Is the ferry late?", "form": "chat", "temperature": 0.5, "max_tokens": 16, "seed": 0, "stop": [], "logprobs": false, "choices": ["false", "true"], "draw": ""}');
CREATE TABLE responses (
    snapshot TEXT NOT NULL, request TEXT NOT NULL, rerun INTEGER NOT NULL,
    outcome TEXT NOT NULL, response TEXT NOT NULL, stored_at REAL NOT NULL,
    PRIMARY KEY (snapshot, request, rerun)
);
INSERT INTO "responses" VALUES('snapshot','5699095a0eb4340c0b84313ae10dc72f0f28b5ddda8c317cb9fa70a293776cf6',0,'answered','{"outcome": "answered", "text": "true", "finish_reason": "stop", "tokens": null, "logprobs": null, "choice": "true", "choice_probs": {"false": 0.25, "true": 0.75}, "prompt_tokens": null, "completion_tokens": null, "error": null, "sent": {"temperature": 0.5}}',1.79820465077655148502e+09);
INSERT INTO "responses" VALUES('snapshot','5699095a0eb4340c0b84313ae10dc72f0f28b5ddda8c317cb9fa70a293776cf6',1,'blocked','{"outcome": "blocked", "text": "", "finish_reason": null, "tokens": null, "logprobs": null, "choice": null, "choice_probs": null, "prompt_tokens": null, "completion_tokens": null, "error": null, "sent": {}}',1.79820465077661442755e+09);
CREATE TABLE results (key TEXT PRIMARY KEY, value BLOB NOT NULL);
INSERT INTO "results" VALUES('result',X'0001');
CREATE TABLE snapshots (id TEXT PRIMARY KEY, snapshot TEXT NOT NULL);
INSERT INTO "snapshots" VALUES('snapshot','{"id": "snapshot", "name": "openai:m", "backend": "openai", "source": "http://127.0.0.1/v1", "revision": "m-1", "dtype": null, "weights": null, "form": "chat"}');
COMMIT;
PRAGMA user_version = 1;
