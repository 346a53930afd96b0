#!/bin/sh
# Usage: call.sh URL KEY BODY. The last answer is left in reply.json, if there was one.
url=$1 key=$2 body=$3
rm -f reply.json
curl --retry 30 --retry-delay 1 --retry-all-errors --fail-with-body --max-time 10 -sS -o reply.json \
  -H "Idempotency-Key: $key" --data-raw "$body" "$url"
