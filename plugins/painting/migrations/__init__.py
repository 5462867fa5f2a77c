"""The plugin's tables, as a list that only grows. A migration is frozen, so it may know the daemon's tables too."""

from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec

from paintonce.plugins import Reader
from paintonce.plugins.painting.purchases import shortfalls
from paintonce.plugins.transport.words import without_data

_VERDICTS = ("CONTENT_BLOCKED", "VENDOR_REFUSED", "VENDOR_FAILED", "NO_IMAGE")
_PURCHASES = """SELECT purchase.job, details, job.error ->> 'code', job.error ->> 'next_step',
        EXISTS (SELECT 1 FROM delivery WHERE delivery.painting = purchase.painting)
    FROM purchase LEFT JOIN job ON job.number = purchase.job WHERE details IS NOT NULL"""
_SUBMISSION = """INSERT INTO submission
    (number, token, sent_at, transport, base_url, key_fingerprint, task, attached, reply)
    VALUES (:job, :token, :sent_at, :transport, :base_url, :key, :task, :attached, :reply)"""
# Their hooks start the collectors.
_STILL_OWED = """UPDATE job SET hooks_due = 1 WHERE ended IS NOT NULL AND number IN (
    SELECT painting.job FROM purchase JOIN painting ON painting.number = purchase.painting
    WHERE billed != 'no' AND stage IN ('intended', 'accepted', 'ready'))"""

# Only these quote a vendor. Others name the user's paths, and a long one can look like base64.
_QUOTING = (*_VERDICTS, "SUBMIT_UNCONFIRMED", "TASK_LOST", "RESULT_EXPIRED", "DOWNLOAD_FAILED")
_QUOTING_PAUSES = "SELECT rowid, message FROM pause WHERE code GLOB 'REPEATED_*' AND code NOT GLOB '*_SAVES'"


def _give_purchases_stages(db: Reader) -> None:
    for job, details, code, advice, delivered in list(db.execute(_PURCHASES)):
        old = {"task": None, "attached": False, "reply": None} | msgspec.msgpack.decode(details)
        task = msgspec.json.encode(old["task"]).decode() if old["task"] else None
        db.execute(_SUBMISSION, old | old["origin"] | {"task": task})
        stage = _stage(old, code, advice or "", delivered)
        db.execute("UPDATE purchase SET stage = ?1, submission = ?2 WHERE job = ?2", (stage, job))
    db.execute(_STILL_OWED)


def _note_models_and_shapes(db: Reader) -> None:
    for job, provider, identity, encoded in list(
        db.execute("SELECT job, provider, identity, spec FROM painting")
    ):
        spec = msgspec.msgpack.decode(encoded)
        db.execute("UPDATE job SET subqueue = ? WHERE number = ?", (spec["model"], job))
        if identity and (shape := spec.get("aspect") or "x".join(map(str, spec.get("size", ())))):
            db.execute(
                "INSERT OR IGNORE INTO sent_shape VALUES (?, ?)", (f"{provider}/{spec['model']}", shape)
            )


def _record_approvals(db: Reader) -> None:
    """0.1.0 noted whether a painting was admitted as free and, in a batch, its worst case."""
    approve = "UPDATE painting SET approved = ? WHERE number = ?"
    priced = "SELECT painting, currency, max(worst) FROM cell WHERE currency != '' GROUP BY painting"
    for painting, currency, billionths in list(db.execute(priced)):
        worst = {"amount": f"{Decimal(billionths).scaleb(-9):f}", "currency": currency}
        db.execute(approve, (msgspec.msgpack.encode({"worst": worst}), painting))
    db.execute("UPDATE painting SET approved = ? WHERE free", (msgspec.msgpack.encode({"free": True}),))
    for table, column in ("painting", "free"), ("cell", "currency"), ("cell", "worst"):
        db.execute(f"ALTER TABLE {table} DROP COLUMN {column}")


def _take_data_out_of_errors(db: Reader) -> None:
    """0.1.0 stored a vendor's words with any base64 or binary among them."""
    for table in "job", "attempt":
        errors = f"SELECT rowid, error ->> 'code', error ->> 'message' FROM {table} WHERE error IS NOT NULL"
        mend = f"UPDATE {table} SET error = json_set(error, '$.message', ?) WHERE rowid = ?"
        for row, code, message in list(db.execute(errors)):
            if code in _QUOTING and (plain := without_data(message)) != message:
                db.execute(mend, (plain, row))
    for row, message in list(db.execute(_QUOTING_PAUSES)):
        db.execute("UPDATE pause SET message = ? WHERE rowid = ?", (without_data(message), row))
    for job, encoded in list(db.execute("SELECT job, details FROM purchase WHERE details IS NOT NULL")):
        details = msgspec.msgpack.decode(encoded)
        if (note := details.get("note")) and (plain := without_data(note)) != note:
            encoded = msgspec.msgpack.encode(details | {"note": plain})
            db.execute("UPDATE purchase SET details = ? WHERE job = ?", (encoded, job))


def _stage(old: dict[str, Any], code: str | None, advice: str, delivered: bool) -> str:
    if results := old.get("results"):
        whole = all(result.get("image") or result.get("flagged") for result in results)
        return "ready" if not whole else "delivered" if delivered else "stored"
    if code in _VERDICTS:
        return "failed"
    if old["task"]:
        return "cancelled" if old["billed"] == "no" and not old["quote"]["free"] else "accepted"
    # The advice on a lost reply mentions a task unless the model has none.
    return "lost" if code == "SUBMIT_UNCONFIRMED" and "--task" not in advice else "intended"


def _script(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8")


MIGRATIONS = (
    _script("001.sql"),
    _script("002.sql"),
    _give_purchases_stages,
    _note_models_and_shapes,
    _script("003.sql"),
    _record_approvals,
    _script("004.sql"),
    shortfalls.record_all,
    _script("005.sql"),
    _script("006.sql"),
    _script("007.sql"),
    _take_data_out_of_errors,
    _script("008.sql"),
    _script("009.sql"),
    _script("010.sql"),
    _script("011.sql"),
    _script("012.sql"),
    _script("013.sql"),
    _script("014.sql"),
)
