"""Illustrates a picture book. Kill it at any point and run it again: no page is bought twice.

Usage: python app.py [PROVIDER/MODEL]
"""

import sys

from paintonce import Client, PaintonceError

BOOK = "the-fox"
PAGES = ["a red fox asleep in its den", "a red fox crossing a frozen river", "a red fox under the moon"]


def illustrate(client: Client, model: str) -> None:
    ids = []
    for page, prompt in enumerate(PAGES, 1):
        # The key comes from the app's own data, so the app needs no record of its own.
        key = f"{BOOK}/{page}"
        found = client.jobs(key=key)
        print(f"page {page}: {'found' if found else 'new'}", flush=True)
        # Looking first is only for that message: with a known key, `paint` gives the same job.
        job = client.paint(prompt, model=model, key=key, out=f"{key}.png", metadata={"page": page})
        ids.append(job.id)

    for job in client.subscribe(ids):
        detail = job.paused.message if job.paused else job.progress.detail if job.progress else ""
        print(f"page {job.metadata['page']}: {job.state} {detail}", file=sys.stderr)

    for job in client.wait_many(ids):
        print(job.check().files[0].path)


if __name__ == "__main__":
    try:
        with Client(name="picture-book") as client:
            illustrate(client, sys.argv[1] if len(sys.argv) > 1 else "sketch")
    except PaintonceError as error:
        sys.exit(f"{error.code} (billed: {error.billed}): {error}")
