CREATE TABLE painting (
    number INTEGER PRIMARY KEY,  -- that of its first job
    job INTEGER NOT NULL,        -- its latest job
    provider TEXT NOT NULL,
    -- Which of the sets of variables that clients have lent is to buy it.
    mark TEXT NOT NULL,
    -- In a batch, what it is known by: a digest of the request, the take and the repeat.
    identity TEXT,
    -- Admitted as free, so it may never be sent at a price.
    free INTEGER NOT NULL,
    -- Rises as job numbers do, but is equal across a row of a grid. A budget is handed out in this order.
    turn INTEGER NOT NULL,
    spec BLOB NOT NULL
) STRICT;

-- An index on painting.identity, kept by hand so that a batch can add to it in sorted order. In the order of
-- the rows, each short step would rewrite most of its pages.
CREATE TABLE known (
    identity TEXT PRIMARY KEY,
    painting INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TRIGGER painting_removed AFTER DELETE ON painting BEGIN
    DELETE FROM known WHERE identity = old.identity;
END;

-- The ledger. A row is written before its request is sent, and stays when its painting is removed.
CREATE TABLE purchase (
    job INTEGER PRIMARY KEY,  -- a job buys once at most
    painting INTEGER NOT NULL,
    day TEXT NOT NULL,
    provider TEXT NOT NULL,
    model TEXT NOT NULL,
    batch TEXT NOT NULL,
    client TEXT NOT NULL,
    billed TEXT NOT NULL CHECK (billed = 'no' OR billed = 'maybe' OR billed = 'yes'),
    -- Amounts are in billionths. An empty currency means that the price is unknown.
    currency TEXT NOT NULL,
    amount INTEGER NOT NULL,
    reserved INTEGER NOT NULL,  -- what budgets count: the worst case, until the vendor says
    estimated INTEGER NOT NULL,
    stored INTEGER NOT NULL,    -- how many good images are in the store
    task TEXT,
    trail BLOB
) STRICT;
CREATE INDEX purchase_painting ON purchase (painting);

-- The ledger's running totals, so that a budget check does not grow with the past.
CREATE TABLE spent (
    day TEXT NOT NULL,
    provider TEXT NOT NULL,
    model TEXT NOT NULL,
    batch TEXT NOT NULL,
    client TEXT NOT NULL,
    billed TEXT NOT NULL,
    currency TEXT NOT NULL,
    estimated INTEGER NOT NULL,
    charges INTEGER NOT NULL,
    amount INTEGER NOT NULL,
    reserved INTEGER NOT NULL,
    PRIMARY KEY (day, provider, model, batch, client, billed, currency, estimated)
) STRICT, WITHOUT ROWID;
CREATE INDEX spent_batch ON spent (batch);

-- A row inserted here is added to the totals, or taken from them if `charges` is -1.
CREATE VIEW posting AS SELECT * FROM spent;
CREATE TRIGGER post INSTEAD OF INSERT ON posting BEGIN
    INSERT INTO spent VALUES (new.day, new.provider, new.model, new.batch, new.client, new.billed,
        new.currency, new.estimated, new.charges, new.charges * new.amount, new.charges * new.reserved)
    ON CONFLICT DO UPDATE SET
        charges = charges + excluded.charges, amount = amount + excluded.amount, reserved = reserved + excluded.reserved;
END;

CREATE TRIGGER purchase_added AFTER INSERT ON purchase BEGIN
    INSERT INTO posting VALUES (new.day, new.provider, new.model, new.batch, new.client, new.billed,
        new.currency, new.estimated, 1, new.amount, new.reserved);
END;

CREATE TRIGGER purchase_removed AFTER DELETE ON purchase BEGIN
    INSERT INTO posting VALUES (old.day, old.provider, old.model, old.batch, old.client, old.billed,
        old.currency, old.estimated, -1, old.amount, old.reserved);
END;

CREATE TRIGGER purchase_changed AFTER UPDATE ON purchase
WHEN (old.billed, old.currency, old.estimated, old.amount, old.reserved)
    != (new.billed, new.currency, new.estimated, new.amount, new.reserved)
BEGIN
    INSERT INTO posting VALUES (old.day, old.provider, old.model, old.batch, old.client, old.billed,
        old.currency, old.estimated, -1, old.amount, old.reserved);
    INSERT INTO posting VALUES (new.day, new.provider, new.model, new.batch, new.client, new.billed,
        new.currency, new.estimated, 1, new.amount, new.reserved);
END;

-- The most by which a vendor's reported cost has passed our worst case.
CREATE TABLE overrun (
    provider TEXT NOT NULL,
    model TEXT NOT NULL,
    cost INTEGER NOT NULL,
    worst INTEGER NOT NULL,
    PRIMARY KEY (provider, model)
) STRICT, WITHOUT ROWID;

CREATE TABLE budget (
    kind TEXT NOT NULL CHECK (kind = 'batch' OR kind = 'client'),
    name TEXT NOT NULL,
    amounts TEXT NOT NULL,  -- a JSON list, with one amount per currency
    carried TEXT NOT NULL,  -- JSON, by currency: what other batches had paid for this one's cells
    PRIMARY KEY (kind, name)
) STRICT, WITHOUT ROWID;

CREATE TABLE batch (
    name TEXT PRIMARY KEY,
    source TEXT,
    layout TEXT,  -- the stored table and grid of its last run
    admitting TEXT,  -- the stored plan that is being written, which a restart finishes,
    written INTEGER NOT NULL DEFAULT 0  -- from this position on
) STRICT;

-- A place where a painting is wanted. One painted by itself has the batch '' and its own number as position.
CREATE TABLE cell (
    batch TEXT NOT NULL,
    position INTEGER NOT NULL,  -- row * columns + column
    row INTEGER NOT NULL,
    painting INTEGER NOT NULL,
    destination TEXT NOT NULL,
    currency TEXT NOT NULL DEFAULT '',
    worst INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (batch, position)
) STRICT, WITHOUT ROWID;
CREATE INDEX cell_painting ON cell (painting);

-- The files that we wrote in users' folders. One is ours to replace only while it has these bytes.
CREATE TABLE delivery (
    path TEXT PRIMARY KEY,
    sha256 TEXT NOT NULL,
    painting INTEGER NOT NULL,
    destination TEXT NOT NULL,
    position INTEGER NOT NULL,
    source TEXT NOT NULL,  -- the image in the store
    note TEXT NOT NULL
) STRICT;
CREATE INDEX delivery_painting ON delivery (painting);
