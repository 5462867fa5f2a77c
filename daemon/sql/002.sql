-- A part of a queue that has a capacity of its own, such as one model of a provider.
ALTER TABLE job ADD COLUMN subqueue TEXT NOT NULL DEFAULT '';

DROP INDEX job_ready;
CREATE INDEX job_ready ON job (queue, subqueue, type, underway, batch, priority DESC) WHERE state = 'pending';

ALTER TABLE pause ADD COLUMN resumable INTEGER NOT NULL DEFAULT 1;
