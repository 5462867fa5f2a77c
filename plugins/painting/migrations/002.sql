-- One paid request. Its lines are the purchases that point to it.
CREATE TABLE submission (
    number INTEGER PRIMARY KEY,
    token TEXT NOT NULL,
    sent_at REAL NOT NULL,
    transport TEXT NOT NULL,
    base_url TEXT NOT NULL,
    key_fingerprint TEXT NOT NULL,
    task TEXT,  -- JSON
    attached INTEGER NOT NULL DEFAULT 0,
    reply TEXT
) STRICT;

-- A purchase whose painting was removed keeps only its place in the ledger.
ALTER TABLE purchase ADD COLUMN stage TEXT NOT NULL DEFAULT 'removed';
ALTER TABLE purchase ADD COLUMN submission INTEGER;
ALTER TABLE purchase ADD COLUMN line INTEGER NOT NULL DEFAULT 0;
ALTER TABLE purchase ADD COLUMN collector INTEGER;
ALTER TABLE purchase RENAME COLUMN trail TO details;
ALTER TABLE purchase DROP COLUMN task;
CREATE UNIQUE INDEX purchase_line ON purchase (submission, line);

ALTER TABLE painting RENAME COLUMN mark TO credentials_id;
ALTER TABLE painting ADD COLUMN request TEXT;
ALTER TABLE painting DROP COLUMN turn;

-- 0.1.0 knew a batch's request by what it sent, in which an aspect had become a size or the model's own spelling.
-- These are the shapes that it sent, as WxH or W:H.
CREATE TABLE sent_shape (
    model TEXT NOT NULL,  -- PROVIDER/MODEL
    shape TEXT NOT NULL,
    PRIMARY KEY (model, shape)
) STRICT, WITHOUT ROWID;
