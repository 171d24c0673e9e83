-- What the gate saw, allowed or not. These are statistics: nothing is decided or billed from them.

CREATE TABLE quota.traffic (
    at timestamptz,  -- the start of five minutes
    plan text,  -- empty if the request was decided before a plan was known
    requests bigint NOT NULL,
    refused bigint NOT NULL,
    PRIMARY KEY (at, plan)
) WITH (fillfactor = 70);

-- Only the busiest of each hour are kept.
CREATE TABLE quota.traffic_addresses (
    at timestamptz,  -- the start of an hour
    address text COLLATE "C",
    requests bigint NOT NULL,
    refused bigint NOT NULL,
    PRIMARY KEY (at, address)
) WITH (fillfactor = 70);

-- The last batch of each process, so that one sent again after a lost reply is not added twice.
CREATE TABLE quota.traffic_writers (
    writer uuid PRIMARY KEY,
    batch bigint NOT NULL,
    written_at timestamptz NOT NULL
);
