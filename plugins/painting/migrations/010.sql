-- What a vendor's schema said of an unlisted model.
CREATE TABLE fetched_model (
    provider TEXT,
    transport TEXT,
    model TEXT,
    facts TEXT NOT NULL,  -- a `Model`, as JSON
    PRIMARY KEY (provider, transport, model)
) STRICT, WITHOUT ROWID;
