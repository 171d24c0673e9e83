-- For wrk. Arguments: "reserve", "priced" or "lookup", the number of accounts, an API key, a seed.
-- Each request goes to a random account, and each reserve has a new random key as long as a UUID.
local work, accounts, api_key

function init(arguments)
  work, accounts, api_key = arguments[1], tonumber(arguments[2]), arguments[3]
  math.randomseed(tonumber(arguments[4]))
end

local function word()
  return math.random(0, 0x7fffffff)
end

-- A lone account has 50 keys, in 10 projects of 5 teams. Of many accounts, each has one key.
local function priced_body()
  local key = accounts == 1 and math.random(0, 49) or 0
  return string.format(
    '{"resource": "tokens", "rate": "large", "usage": {"input": 1200, "output": 1000},'
      .. ' "tags": {"team": "team-%d", "project": "project-%d", "key": "key-%d"}}',
    key % 5, key % 10, key)
end

function request()
  local account = "acct-" .. math.random(0, accounts - 1)
  if work == "lookup" then
    return wrk.format("GET", "/lookup", { ["X-Account"] = account })
  end
  return wrk.format("POST", "/v1/accounts/" .. account .. "/reservations", {
    ["Authorization"] = "Bearer " .. api_key,
    ["Content-Type"] = "application/json",
    ["Idempotency-Key"] = string.format("%08x-%08x-%08x--%08x", word(), word(), word(), word()),
  }, work == "priced" and priced_body() or '{"resource": "tokens", "amount": 100}')
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"requests": %d, "seconds": %f, "failures": %d, "p50_us": %d, "p99_us": %d}',
    summary.requests, summary.duration / 1e6,
    errors.status + errors.connect + errors.read + errors.write + errors.timeout,
    latency:percentile(50), latency:percentile(99)))
end
