-- A name can be used again once its batch has been removed. A number never is.
ALTER TABLE batch ADD COLUMN number INTEGER NOT NULL DEFAULT 0;
UPDATE batch SET number = rowid;
ALTER TABLE purchase ADD COLUMN batch_number INTEGER;
UPDATE purchase SET batch_number = (SELECT number FROM batch WHERE name = purchase.batch) WHERE batch != '';
CREATE INDEX purchase_batch ON purchase (batch_number) WHERE batch_number IS NOT NULL;

-- The call that last wrote the batch, and whether it was stopped before the batch was released.
ALTER TABLE batch ADD COLUMN ticket TEXT;
ALTER TABLE batch ADD COLUMN abandoned INTEGER NOT NULL DEFAULT 0;

-- The job that a cell's batch has asked to buy its painting. Several batches can be waiting for one.
ALTER TABLE cell ADD COLUMN awaited INTEGER;
UPDATE cell SET awaited = (
    SELECT job.number FROM painting JOIN job ON job.number = painting.job
    WHERE painting.number = cell.painting AND ended IS NULL
        AND (job.batch = cell.batch OR painting.job = painting.number)
) WHERE batch != '';

-- The quote that the user approved, as MessagePack. NULL is an unknown price.
ALTER TABLE painting ADD COLUMN approved BLOB;

CREATE TABLE client_budget (
    client TEXT PRIMARY KEY,
    amounts TEXT NOT NULL  -- a JSON list, with one amount per currency
) STRICT, WITHOUT ROWID;

CREATE TABLE batch_budget (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    amounts TEXT NOT NULL,
    ended INTEGER NOT NULL DEFAULT 0  -- it still holds the batches that have it, and others that have no live one
) STRICT;

CREATE TABLE budget_member (
    batch TEXT NOT NULL,
    budget INTEGER NOT NULL REFERENCES batch_budget,
    PRIMARY KEY (batch, budget)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER budget_left AFTER DELETE ON budget_member BEGIN
    DELETE FROM batch_budget WHERE number = old.budget
        AND NOT EXISTS (SELECT 1 FROM budget_member WHERE budget = old.budget);
END;

-- The budgets that each purchase counts against. These are the ledger's, and outlive their budget.
CREATE TABLE budget_charge (
    purchase INTEGER NOT NULL,
    budget INTEGER NOT NULL,
    PRIMARY KEY (purchase, budget)
) STRICT, WITHOUT ROWID;

-- Their running totals, which the triggers below keep.
CREATE TABLE budget_spent (
    budget INTEGER NOT NULL,
    currency TEXT NOT NULL,
    reserved INTEGER NOT NULL,
    PRIMARY KEY (budget, currency)
) STRICT, WITHOUT ROWID;

CREATE TRIGGER budget_charged AFTER INSERT ON budget_charge BEGIN
    INSERT INTO budget_spent SELECT new.budget, currency, reserved FROM purchase
        WHERE job = new.purchase AND billed != 'no'
    ON CONFLICT DO UPDATE SET reserved = reserved + excluded.reserved;
END;

CREATE TRIGGER budget_charge_changed AFTER UPDATE ON purchase
WHEN (old.billed = 'no', old.currency, old.reserved) != (new.billed = 'no', new.currency, new.reserved)
BEGIN
    UPDATE budget_spent SET reserved = reserved - old.reserved WHERE old.billed != 'no' AND currency = old.currency
        AND budget IN (SELECT budget FROM budget_charge WHERE purchase = old.job);
    INSERT INTO budget_spent SELECT budget, new.currency, new.reserved FROM budget_charge
        WHERE purchase = new.job AND new.billed != 'no'
    ON CONFLICT DO UPDATE SET reserved = reserved + excluded.reserved;
END;

CREATE TRIGGER budget_charge_withdrawn AFTER DELETE ON purchase BEGIN
    UPDATE budget_spent SET reserved = reserved - old.reserved WHERE old.billed != 'no' AND currency = old.currency
        AND budget IN (SELECT budget FROM budget_charge WHERE purchase = old.job);
    DELETE FROM budget_charge WHERE purchase = old.job;
END;

INSERT INTO client_budget SELECT name, amounts FROM budget WHERE kind = 'client';
INSERT INTO batch_budget (number, amounts)
    SELECT number, amounts FROM budget JOIN batch USING (name) WHERE kind = 'batch';
INSERT INTO budget_member SELECT name, number FROM batch JOIN batch_budget USING (number);
-- Each keeps the total that it had: its batch's own purchases, and the sum that it carried from other batches.
INSERT INTO budget_spent SELECT number, key, value FROM budget JOIN batch USING (name), json_each(carried)
    WHERE kind = 'batch';
INSERT INTO budget_charge SELECT job, budget FROM budget_member JOIN purchase ON batch_number = budget;
DROP TABLE budget;

-- A renamed batch left a copy of its budget under the old name, which must not hold the work back now.
-- The name in use is the one that has the last job for the same files.
CREATE TEMP TABLE renamed AS
    SELECT former.batch AS former, job.batch AS latter, max(job.number)
    FROM budget_member CROSS JOIN cell AS former USING (batch)
        CROSS JOIN painting ON painting.number = former.painting CROSS JOIN job ON job.number = painting.job
        CROSS JOIN cell AS latter INDEXED BY cell_painting ON latter.painting = former.painting
    WHERE latter.batch = job.batch AND latter.destination = former.destination GROUP BY former.batch;
DELETE FROM renamed WHERE former = latter OR latter NOT IN (SELECT batch FROM budget_member)
    OR former IN (SELECT batch FROM job WHERE ended IS NULL);
INSERT INTO budget_member SELECT former, number FROM renamed JOIN batch ON name = latter;
DELETE FROM budget_member WHERE (batch, budget) IN (SELECT name, number FROM renamed JOIN batch ON name = former);
DROP TABLE renamed;

-- The most by which a vendor's reported cost has passed the worst case that a price list gave.
ALTER TABLE overrun RENAME TO old_overrun;
CREATE TABLE overrun (
    provider TEXT NOT NULL,
    model TEXT NOT NULL,
    price_list TEXT NOT NULL,  -- a digest of the model's prices. Empty until a start has looked them up
    cost INTEGER NOT NULL,
    worst INTEGER NOT NULL,
    PRIMARY KEY (provider, model, price_list)
) STRICT, WITHOUT ROWID;
INSERT INTO overrun SELECT provider, model, '', cost, worst FROM old_overrun;
DROP TABLE old_overrun;

-- The calls that were stopped before their batch was written, so that a client's repeat after a crash is too.
CREATE TABLE stopped_ticket (ticket TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;
