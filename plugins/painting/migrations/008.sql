-- Only an economy submission has these.
ALTER TABLE submission ADD COLUMN upload TEXT;  -- the vendor's name for the file of its lines
ALTER TABLE submission ADD COLUMN due_at REAL;
ALTER TABLE submission ADD COLUMN expires_at REAL;  -- after which the vendor can have nothing of it
ALTER TABLE submission ADD COLUMN tracker INTEGER;  -- the `painting.track` job that is following it
CREATE INDEX submission_tracked ON submission (tracker) WHERE tracker IS NOT NULL;
