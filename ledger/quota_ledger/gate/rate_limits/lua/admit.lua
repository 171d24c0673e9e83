-- Checks every rule of a request, then spends on all or none; local.py makes the same decisions.
-- Runs after algorithms.lua. Retry: never, since a lost reply may have spent.
--
-- KEYS  for each rule, its state and (for a sliding log) its list; then the cached plan, if guarded
-- ARGV  1 the rules as JSON, in which zero and false are left out
--       2 the request's cost
--       3 the time in Unix milliseconds, or '' for Redis's own
--       then the start and end of the current period, for each rule with a calendar
--       then, if guarded: the policy's version, and the plan that the rules were picked for
-- Reply {now, then for each rule: outcome, remaining, resets_at, wait}
--       or, with nothing spent, {now, the cached plan or nil} if that is not the plan that was given

local PASSED, LIMITED, LIMITED_AND_BANNED, BANNED = 0, 1, 2, 3
local NEVER = 2 ^ 52
local CLOCK_SLACK = 1000
local FROZEN_TTL = 3600000 -- Redis's clock runs on while a test's stands still

local rules, cost, now = cjson.decode(ARGV[1]), tonumber(ARGV[2]), tonumber(ARGV[3])
local frozen = now ~= nil
if not frozen then
  local time = redis.call('TIME')
  now = time[1] * 1000 + math.floor(time[2] / 1000)
end

local next_key, next_argument = 1, 4
for _, rule in ipairs(rules) do
  rule.key, next_key = KEYS[next_key], next_key + 1
  if rule.algorithm == 'sliding_log' then rule.log_key, next_key = KEYS[next_key], next_key + 1 end
  if rule.calendar then
    rule.period_start, rule.period_end = tonumber(ARGV[next_argument]), tonumber(ARGV[next_argument + 1])
    next_argument = next_argument + 2
  end
end

if KEYS[next_key] then
  local plan, version, from, to = unpack(redis.call('HMGET', KEYS[next_key], 'plan', 'version', 'from', 'to'))
  local fresh = version == ARGV[next_argument] and tonumber(from) <= now and now < tonumber(to)
  if not fresh or plan ~= ARGV[next_argument + 1] then return { now, fresh and plan } end
end

-- A state is {counter, written_at, locked_until, banned_until, strikes, strikes_end}. Every end is in
-- the state itself, so no answer depends on a TTL.
local function load(rule)
  local packed = redis.call('GET', rule.key)
  local s = packed and cmsgpack.unpack(packed)
  if not s or now < s.written_at - CLOCK_SLACK then s = { written_at = 0 } end
  if not s.counter or now >= s.counter.ends then s.counter = { ends = 0, used = 0 } end
  rule.stored = packed
  return s
end

local function save(rule, s)
  local idle_at = math.max(s.counter.ends, s.locked_until or 0, s.banned_until or 0, s.strikes_end or 0)
  local ttl = math.max(idle_at - now, frozen and FROZEN_TTL or 1)
  if rule.changed then
    redis.call('SET', rule.key, cmsgpack.pack(s), 'PX', ttl)
    if rule.log_key then redis.call('PEXPIRE', rule.log_key, ttl) end
  elseif rule.stored then -- gives a TTL back to a key that has lost it
    redis.call('PEXPIRE', rule.key, ttl, 'NX')
    if rule.log_key then redis.call('PEXPIRE', rule.log_key, ttl, 'NX') end
  end
end

local function spend(rule, s)
  rule.spend(s.counter, rule, rule.weight, now)
  s.written_at, rule.changed = now, true
end

local function refuse(rule, s)
  if now < (s.banned_until or 0) then return BANNED end
  if now >= (s.locked_until or 0) then
    if rule.cooldown then
      s.counter = { ends = 0, used = 0 }
      s.locked_until, s.written_at, rule.changed = now + rule.cooldown, now, true
    elseif rule.counts == 'attempts' then
      spend(rule, s)
    end
  end
  if rule.ban_after then
    if now >= (s.strikes_end or 0) then s.strikes, s.strikes_end = 0, now + rule.ban_within end
    s.strikes, s.written_at, rule.changed = s.strikes + 1, now, true
    if s.strikes >= rule.ban_after then
      s.strikes_end, s.banned_until = 0, now + rule.ban_lasts
      return LIMITED_AND_BANNED
    end
  end
  return LIMITED
end

local refused = false
for _, rule in ipairs(rules) do
  local s = load(rule)
  rule.room, rule.spend, rule.wait = algorithms[rule.algorithm]()
  rule.state, rule.left = s, rule.room(s.counter, rule, now)
  rule.weight = rule.counts == 'cost' and cost or 1
  rule.passes = now >= (s.banned_until or 0)
    and (rule.ban_only or (rule.weight <= rule.left and now >= (s.locked_until or 0)))
  refused = refused or not (rule.passes or rule.dry_run)
end

local reply = { now }
for index, rule in ipairs(rules) do
  local s, weight, left, outcome = rule.state, rule.weight, rule.left, PASSED
  if not rule.passes then
    outcome = refuse(rule, s)
    left = rule.room(s.counter, rule, now)
  elseif weight > 0 and not rule.ban_only and (not refused or rule.counts == 'attempts') then
    spend(rule, s)
    left = left - weight
  end
  save(rule, s)

  local free_at = math.max(s.banned_until or 0, not rule.ban_only and s.locked_until or 0)
  local wait = math.max(0, free_at - now)
  if weight > left and not rule.ban_only then
    wait = math.max(wait, weight > rule.capacity and NEVER or rule.wait(s.counter, rule, weight, now))
  end
  local at = index * 4 - 2
  reply[at], reply[at + 1] = outcome, now < free_at and 0 or math.max(0, left)
  reply[at + 2], reply[at + 3] = math.max(s.counter.ends, free_at, now), wait
end
return reply
