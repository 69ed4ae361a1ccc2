"""What a person would write in place of sqlxflow: submit scripts in dependency order.

Usage: python benchmarks/plain_loop.py WORK.json

benchmarks/bigquery.py writes the file and names the test server.
"""

import json
import sys
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from graphlib import TopologicalSorter
from pathlib import Path

from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery


def main() -> None:
    work = json.loads(Path(sys.argv[1]).read_text())
    options = {"api_endpoint": work["server"]}
    client = bigquery.Client(
        work["project"], AnonymousCredentials(), location="US", client_options=options
    )
    for dataset in work["datasets"]:
        client.create_dataset(dataset, exists_ok=True)

    def run(name: str) -> str:
        client.query(work["scripts"][name]).result()
        if descriptions := work["columns"].get(name):
            table = client.get_table(name)
            table.schema = [
                field.to_api_repr() | {"description": descriptions.get(field.name)}
                for field in table.schema
            ]
            client.update_table(table, ["schema"])
        return name

    order = TopologicalSorter(work["edges"])
    order.prepare()
    running = set()
    with ThreadPoolExecutor(work["jobs"]) as pool:
        while order.is_active():
            running |= {pool.submit(run, name) for name in order.get_ready()}
            done, running = wait(running, return_when=FIRST_COMPLETED)
            order.done(*(future.result() for future in done))


if __name__ == "__main__":
    main()
