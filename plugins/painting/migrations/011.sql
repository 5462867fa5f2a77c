-- The programs that `serve` answers. An app's daily cap is the `client_budget` of its name.
CREATE TABLE app (
    name TEXT PRIMARY KEY,
    token_sha256 TEXT UNIQUE,  -- NULL once it has been removed. The name stays, as its jobs and charges do
    aliases TEXT NOT NULL,     -- JSON
    created_at REAL NOT NULL
) STRICT;

-- What an app has asked for once, however often it has tried.
CREATE TABLE app_request (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    app TEXT NOT NULL,
    identity TEXT NOT NULL,
    key TEXT,
    tried_at REAL NOT NULL,        -- the latest try,
    retry_count INTEGER NOT NULL,  -- and which retry the app said that it was
    answered_at REAL               -- when its pictures last reached the app
) STRICT;
CREATE INDEX app_request_identity ON app_request (app, identity, answered_at);
CREATE UNIQUE INDEX app_request_key ON app_request (app, key) WHERE key IS NOT NULL;

-- A request has several paintings if it asks for more pictures than the model makes at once.
CREATE TABLE app_painting (
    painting INTEGER PRIMARY KEY,
    request INTEGER NOT NULL,
    position INTEGER NOT NULL,
    UNIQUE (request, position)
) STRICT;

CREATE TRIGGER app_painting_removed AFTER DELETE ON painting BEGIN
    DELETE FROM app_request WHERE number = (SELECT request FROM app_painting WHERE painting = old.number)
        AND (SELECT count(*) FROM app_painting WHERE request = app_request.number) = 1;
    DELETE FROM app_painting WHERE painting = old.number;
END;

-- One HTTP request. It stays for a while after its answer, as the links to its pictures name it.
CREATE TABLE app_try (
    id TEXT PRIMARY KEY,
    app TEXT NOT NULL,
    request INTEGER NOT NULL,
    format TEXT NOT NULL,
    fit TEXT NOT NULL,  -- WxH, or empty
    server TEXT NOT NULL,
    is_open INTEGER NOT NULL DEFAULT 1,  -- its connection is, unless its server has died
    touched_at REAL NOT NULL             -- when it came or left
) STRICT, WITHOUT ROWID;
CREATE INDEX app_try_open ON app_try (server, request) WHERE is_open;
CREATE INDEX app_try_age ON app_try (touched_at);
