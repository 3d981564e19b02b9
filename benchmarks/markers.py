"""What cache markers cost clients whose prompts do not simply grow, against no markers, over 60 turns."""

import asyncio

from tests.support.marking_clients import CLIENTS, marker_bill

SETUPS = {
    "From its first turn": {},
    "First seen at turn 30": {"turns": range(30, 90)},
    "2,000-token system prompt": {"system_words": 2000},
    "Four workers": {"workers": 4},
    "Ten minutes between turns": {"pause": 600},
    "`layered` at 4,000": {"mode": "layered", "budget": 4000},
}


async def main():
    print(f"| Client | {' | '.join(SETUPS)} |\n|{'---|' * (len(SETUPS) + 1)}")
    for name, client in CLIENTS.items():
        bills = [f"{await marker_bill(client, **setup):.3f}" for setup in SETUPS.values()]
        print(f"| {name} | {' | '.join(bills)} |", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
