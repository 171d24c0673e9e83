-- For wrk. Arguments: the work, the number of accounts, the members of each, an API key, a seed.
-- The work is "reserve", "priced", "lookup", or "cycle", in which a commit follows each reserve's answer.
-- Each request goes to a random account, and each reserve has a new random key as long as a UUID.
local work, accounts, members, api_key
local to_commit = {}

local function note_reservation(status, _, body)
  if status == 201 then
    local account, id = body:match('"account": ?"(.-)"'), body:match('"id": ?"(.-)"')
    table.insert(to_commit, "/v1/accounts/" .. account .. "/reservations/" .. id .. "/commit")
  end
end

function init(arguments)
  work, accounts, members, api_key = arguments[1], tonumber(arguments[2]), tonumber(arguments[3]), arguments[4]
  math.randomseed(tonumber(arguments[5]))
  -- wrk reads the answers only if this is defined.
  response = work == "cycle" and note_reservation or nil
end

local function word()
  return math.random(0, 0x7fffffff)
end

local bodies = {}

function bodies.reserve()
  return '{"resource": "tokens", "amount": 100}'
end

function bodies.cycle()
  return string.format('{"resource": "tokens", "amount": 4000, "member": "member-%d"}', math.random(0, members - 1))
end

-- A lone account has 50 keys, in 10 projects of 5 teams. Of many accounts, each has one key.
function bodies.priced()
  local key = accounts == 1 and math.random(0, 49) or 0
  return string.format(
    '{"resource": "tokens", "rate": "large", "usage": {"input": 1200, "output": 1000},'
      .. ' "tags": {"team": "team-%d", "project": "project-%d", "key": "key-%d"}}',
    key % 5, key % 10, key)
end

local function post(path, body, key)
  return wrk.format("POST", path, {
    ["Authorization"] = "Bearer " .. api_key,
    ["Content-Type"] = "application/json",
    ["Idempotency-Key"] = key,
  }, body)
end

function request()
  if #to_commit > 0 then
    return post(table.remove(to_commit, 1), '{"amount": 1200}')
  end
  local account = "acct-" .. math.random(0, accounts - 1)
  if work == "lookup" then
    return wrk.format("GET", "/lookup", { ["X-Account"] = account })
  end
  local key = string.format("%08x-%08x-%08x--%08x", word(), word(), word(), word())
  return post("/v1/accounts/" .. account .. "/reservations", bodies[work](), key)
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"requests": %d, "seconds": %f, "failures": %d, "p50_us": %d, "p99_us": %d}',
    summary.requests, summary.duration / 1e6,
    errors.status + errors.connect + errors.read + errors.write + errors.timeout,
    latency:percentile(50), latency:percentile(99)))
end
