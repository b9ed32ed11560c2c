"""Lists the pages to open for the rows whose id holds one of the filters, one a line, Rlx and its peers in turn."""

import argparse
import json
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("filters", nargs="*", default=[""])
parser.add_argument("--list", action="store_true", help="print the rows' ids instead")
parser.add_argument("--repeat", type=int, default=1)
parser.add_argument("--budget", type=int, default=2000, help="milliseconds of sampling for each page")
parser.add_argument("--ours", action="store_true", help="leave the peers out")
parser.add_argument("--skip", action="append", default=[], help="leave out pages whose query holds this text")
parser.add_argument("--profile", action="store_true", help="have Rlx post its time per kernel too")
args = parser.parse_args()

rows = [
    row
    for row in json.loads((Path(__file__).parent / "rows.json").read_text())
    if any(text in row["id"] and (not row["slow"] or "soak" in text) for text in args.filters)
]
if not rows:
    parser.error("no row matches")
if args.list:
    print("\n".join(row["id"] for row in rows))
else:
    for query in list(dict.fromkeys(query for row in rows for query in row["queries"])) * args.repeat:
        ours = query.startswith("peer=rlx")
        if (ours or not args.ours) and not any(text in query for text in args.skip):
            print(f"index.html?{query}&budget={args.budget}" + ("&profile=1" if args.profile and ours else ""))
