"""A group's checkpoints and its lease, in a DynamoDB table of its name."""

import json
import re
import time
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from beam_rda.errors import StreamError
from beam_rda.streams import aws
from beam_rda.streams.leases import leased

PREFIX = "beam_rda.v1."
_LEASE_SECONDS = 10


class Checkpoints:
    def __init__(self, client: Any, group: str, may_create: bool) -> None:
        self.client, self.table = client, PREFIX + re.sub("[^A-Za-z0-9_-]", lambda c: f".{ord(c[0]):x}.", group)
        with aws.unless("ResourceNotFoundException"):
            if client.describe_table(TableName=self.table)["Table"]["TableStatus"] != "CREATING":
                return
            may_create = True
        if not may_create:
            raise StreamError(
                f"There is no DynamoDB table {self.table}. Let it be created: say true for create_tables."
            )
        keys = {"stream": "HASH", "shard": "RANGE"}
        with aws.unless("ResourceInUseException"):
            client.create_table(
                TableName=self.table,
                KeySchema=[{"AttributeName": name, "KeyType": kind} for name, kind in keys.items()],
                AttributeDefinitions=[{"AttributeName": name, "AttributeType": "S"} for name in keys],
                BillingMode="PAY_PER_REQUEST",
            )
        client.get_waiter("table_exists").wait(TableName=self.table, WaiterConfig={"Delay": 1, "MaxAttempts": 120})

    def read(self, stream: str) -> dict[str, dict[str, Any]]:
        pages = self.client.get_paginator("query").paginate(
            TableName=self.table,
            ConsistentRead=True,
            KeyConditionExpression="#stream = :stream",
            ExpressionAttributeNames={"#stream": "stream"},
            ExpressionAttributeValues={":stream": {"S": stream}},
        )
        return {item["shard"]["S"]: json.loads(item["place"]["S"]) for item in pages.search("Items") if "place" in item}

    def write(self, stream: str, shard: str, place: dict[str, Any]) -> None:
        item = {"stream": stream, "shard": shard, "place": json.dumps(place)}
        self.client.put_item(TableName=self.table, Item={name: {"S": value} for name, value in item.items()})

    def lease(self, stream: str) -> AbstractContextManager[None]:
        def hold(seconds: float, owner: str) -> bool:
            with aws.explained(), aws.unless("ConditionalCheckFailedException"):
                item = {"stream": {"S": stream}, "shard": {"S": "lease"}, "holder": {"S": owner}}
                self.client.put_item(
                    TableName=self.table,
                    Item=item | {"expires": {"N": f"{time.time() + seconds:.3f}"}},
                    ConditionExpression="attribute_not_exists(holder) OR holder = :owner OR expires < :now",
                    ExpressionAttributeValues={":owner": {"S": owner}, ":now": {"N": f"{time.time():.3f}"}},
                )
                return True
            return False

        return leased(partial(hold, _LEASE_SECONDS), partial(hold, -1), _LEASE_SECONDS)


def group_of(table: str) -> str:
    return re.sub(r"\.([0-9a-f]+)\.", lambda found: chr(int(found[1], 16)), table.removeprefix(PREFIX))
