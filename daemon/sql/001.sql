CREATE TABLE job (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    type TEXT NOT NULL,
    queue TEXT NOT NULL,
    state TEXT NOT NULL,
    created_at REAL NOT NULL,
    priority INTEGER NOT NULL,
    attempt INTEGER NOT NULL DEFAULT 0,
    key TEXT,
    batch TEXT NOT NULL,
    client TEXT NOT NULL,
    start_at REAL,
    started_at REAL,
    finished_at REAL,
    cancel_requested INTEGER NOT NULL DEFAULT 0,
    -- Already holds something of value: it starts first, and no pause holds it.
    underway INTEGER NOT NULL,
    max_attempts INTEGER,
    timeout REAL,
    -- How often the daemon died inside this job's own code.
    crashes INTEGER NOT NULL DEFAULT 0,
    -- The revision of the commit that ended it, from which a subscriber resumes.
    ended INTEGER,
    hooks_due INTEGER NOT NULL DEFAULT 0,
    replaced_by INTEGER,
    -- JSON, so that filters can look inside: the caller's metadata, and the last error.
    labels TEXT,
    error TEXT,
    -- MessagePack.
    metadata BLOB,
    output BLOB,
    input BLOB NOT NULL,
    -- Comparisons, not IN lists, for which SQLite would build a table at every write.
    CHECK (CASE WHEN ended IS NULL
        THEN state = 'pending' OR state = 'running' OR (state = 'delayed' AND start_at IS NOT NULL)
        ELSE state = 'completed' OR ((state = 'failed' OR state = 'cancelled') AND error IS NOT NULL) END)
) STRICT;

CREATE INDEX job_ready ON job (queue, type, underway, batch, priority DESC) WHERE state = 'pending';
CREATE INDEX job_due ON job (start_at) WHERE state = 'delayed';
CREATE INDEX job_state ON job (state) WHERE state != 'completed';
CREATE INDEX job_ended ON job (ended) WHERE ended IS NOT NULL;
CREATE INDEX job_batch ON job (batch) WHERE batch != '';
CREATE INDEX job_hooks ON job (hooks_due) WHERE hooks_due;
CREATE INDEX job_replaced ON job (replaced_by) WHERE replaced_by IS NOT NULL;
CREATE UNIQUE INDEX job_key ON job (key) WHERE key IS NOT NULL;

-- A random first number keeps the ids of one data folder from meaning anything in another.
INSERT INTO sqlite_sequence VALUES ('job', abs(random() % (1 << 40)));

-- The attempts before a job's last one.
CREATE TABLE attempt (
    job INTEGER NOT NULL,
    started_at REAL NOT NULL,
    ended_at REAL NOT NULL,
    outcome TEXT NOT NULL,
    error TEXT
) STRICT;
CREATE INDEX attempt_job ON attempt (job);

-- Counts of ended jobs, so that `status` never reads the past.
CREATE TABLE tally (
    queue TEXT NOT NULL,
    state TEXT NOT NULL,
    jobs INTEGER NOT NULL,
    PRIMARY KEY (queue, state)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER job_ends AFTER UPDATE OF ended ON job BEGIN
    SELECT RAISE(ABORT, 'an ended job never changes state') WHERE old.ended IS NOT NULL;
    INSERT INTO tally VALUES (new.queue, new.state, 1) ON CONFLICT DO UPDATE SET jobs = jobs + 1;
END;

CREATE TRIGGER job_replaced AFTER UPDATE OF replaced_by ON job BEGIN
    UPDATE tally SET jobs = jobs - 1 WHERE queue = old.queue AND state = old.state;
END;

CREATE TRIGGER job_removed AFTER DELETE ON job BEGIN
    UPDATE tally SET jobs = jobs - 1 WHERE queue = old.queue AND state = old.state AND old.replaced_by IS NULL;
    DELETE FROM attempt WHERE job = old.number;
END;

CREATE TABLE pause (
    queue TEXT NOT NULL,
    batch TEXT NOT NULL,
    code TEXT NOT NULL,
    message TEXT NOT NULL,
    next_step TEXT NOT NULL,
    token TEXT NOT NULL,
    PRIMARY KEY (queue, batch, code)
) STRICT;

CREATE TABLE file_entry (
    name TEXT PRIMARY KEY,
    size INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE file_ref (
    source_type TEXT NOT NULL,
    source_id TEXT NOT NULL,
    role TEXT NOT NULL,
    file TEXT NOT NULL REFERENCES file_entry,
    PRIMARY KEY (source_type, source_id, role, file)
) STRICT, WITHOUT ROWID;
CREATE INDEX file_ref_file ON file_ref (file);

-- The daemon's own version is SQLite's user_version.
CREATE TABLE plugin_schema (
    name TEXT PRIMARY KEY,
    version INTEGER NOT NULL
) STRICT;
