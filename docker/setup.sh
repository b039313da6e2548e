#!/bin/sh
# The Compose stack's one-off jobs. Each is safe to run again.
set -eu

migrate() {
    tool="temporal-sql-tool --plugin postgres12 --ep postgres -p 5432 -u temporal --db $1"
    $tool create
    $tool setup-schema -v 0.0
    $tool update-schema -d "/etc/temporal/schema/postgresql/v12/$2/versioned"
}

bucket() {
    curl --fail --silent --show-error --aws-sigv4 aws:amz:us-east-1:s3 \
        --user "$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY" "$@" "$AWS_ENDPOINT_URL/iterion"
}

case $1 in
schema)
    migrate temporal temporal
    migrate temporal_visibility visibility
    ;;
namespace)
    # History is the only record of a run, so it is kept until `iterion prune`.
    temporal operator namespace describe --namespace "$2" >/dev/null 2>&1 ||
        temporal operator namespace create --namespace "$2" --retention 36500d
    temporal operator search-attribute create --namespace "$2" \
        --name IterionBot --type Keyword \
        --name IterionStatus --type Keyword \
        --name IterionGates --type Int
    ;;
bucket)
    bucket --head >/dev/null 2>&1 || bucket --request PUT
    ;;
esac
