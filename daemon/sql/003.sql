-- What has held jobs up. An empty queue or batch stands for all, as in `pause`.
CREATE TABLE interruption (
    number INTEGER PRIMARY KEY,
    kind TEXT NOT NULL,
    queue TEXT NOT NULL,
    batch TEXT NOT NULL,
    code TEXT NOT NULL,
    message TEXT NOT NULL,
    began_at REAL NOT NULL,
    ended_at REAL
) STRICT;
CREATE INDEX interruption_end ON interruption (ended_at);
