# Model-written. Identifiers and code are the same in every language.
slots:
  order: "{A|B|K|R}{100000-999999}"
  ticket: "{CS|TK|SR}-{10000-99999}"
  code: "{QX|LM|ZP|HV|WD}{1000-9999}"
  time: "{8-19}:{00|15|30|45}"
  version: "{3-9}.{0-14}.{0-9}"
  app: "{CloudDesk|NoteNest|PixelForge|Ledgerly|MailPilot|TaskHive|SyncBox|VaultKey|MeetLoop|FormCraft}"
scripts:
  photos: |-
    ```python
    import shutil
    from datetime import datetime
    from pathlib import Path

    SOURCE = Path("{camera|dcim|imports}")
    TARGET = Path("album_{2019-2025}")
    SUFFIXES = (".jpg", ".jpeg"[[=>, ".png"]])

    count = 0
    for path in sorted(SOURCE.iterdir()):
        if path.suffix.lower() not in SUFFIXES:
            continue
        taken = datetime.fromtimestamp(path.stat().st_mtime)
        folder = TARGET / taken.strftime("%Y-%m")
        folder.mkdir(parents=True, exist_ok=True)
        shutil.[[move=>copy2]](path, folder / path.name)
        count += 1
    print(count)
    ```
  expenses: |-
    ```python
    import csv
    from collections import defaultdict
    from decimal import Decimal

    FILE = "{bank|card|export}_{2019-2025}.csv"
    MINIMUM = Decimal("{2-20}")

    totals = defaultdict(Decimal)
    with open(FILE, newline="", encoding="utf-8") as handle:
        for row in csv.DictReader(handle):
            value = Decimal(row["value"])
            if value < MINIMUM:
                continue
            totals[row["merchant"].strip()] += value

    for merchant, total in totals.items():
        print(merchant.ljust({20-40}), total)
    ```
