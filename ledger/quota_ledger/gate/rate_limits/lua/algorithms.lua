-- The four algorithms; counters.py does the same arithmetic and says more about it.
-- Times are Unix milliseconds. `c` is one rule's counter for one caller; `c.ends` is when it is spent.
--   room(c, rule, now)           how much would pass now; always called first
--   spend(c, rule, weight, now)
--   wait(c, rule, weight, now)   how long until there is room, given that there is none now

local MAX_LOGGED_HITS = 10000
local LONGEST_REFILL = 1e13

-- The app server works out a calendar's current period. Where its clock is off, step from there.
local function window_end(rule, now)
  if not rule.calendar then return now + rule.window end
  if rule.period_start <= now and now < rule.period_end then return rule.period_end end
  local edge = now < rule.period_start and rule.period_start or rule.period_end
  return now + rule.window - (now - edge) % rule.window
end

-- Built on demand: a script makes its functions anew on every call.
local algorithms = {}

function algorithms.fixed_window()
  local function room(c, rule) return rule.limit - c.used end

  local function spend(c, rule, weight, now)
    if c.ends == 0 then c.ends = window_end(rule, now) end
    c.used = c.used + weight
  end

  local function wait(c, _, _, now) return c.ends - now end

  return room, spend, wait
end

-- The list at rule.log_key holds, for each hit, when it leaves the window and its weight.
function algorithms.sliding_log()
  local function entry(packed)
    if packed then return struct.unpack('dd', packed) end
  end

  local function room(c, rule, now)
    while c.ends > 0 do
      local leaves, weight = entry(redis.call('LINDEX', rule.log_key, 0))
      if not leaves then c.used = 0 end -- evicted
      if not leaves or leaves > now then break end
      redis.call('LPOP', rule.log_key)
      c.used, rule.changed = c.used - weight, true
    end
    return rule.limit - c.used
  end

  local function spend(c, rule, weight, now)
    local key, leaves = rule.log_key, now + rule.window
    if c.ends == 0 then redis.call('DEL', key) end
    c.used = c.used + weight
    if c.used > rule.limit then
      local _, oldest = entry(redis.call('LINDEX', key, 0))
      if oldest and c.used - oldest >= rule.limit then
        redis.call('LPOP', key)
        c.used = c.used - oldest
      end
    end
    if leaves <= c.ends or (c.used > MAX_LOGGED_HITS and redis.call('LLEN', key) >= MAX_LOGGED_HITS) then
      local _, newest = entry(redis.call('RPOP', key))
      weight = weight + (newest or 0)
    end
    c.ends = math.max(c.ends, leaves)
    redis.call('RPUSH', key, struct.pack('dd', c.ends, weight))
  end

  local function wait(c, rule, weight, now)
    local excess, from = c.used + weight - rule.limit, 0
    repeat
      local page = redis.call('LRANGE', rule.log_key, from, from * 2)
      for _, packed in ipairs(page) do
        local leaves, logged = entry(packed)
        excess = excess - logged
        if excess <= 0 then return leaves - now end
      end
      from = from * 2 + 1
    until #page == 0
    return c.ends - now
  end

  return room, spend, wait
end

function algorithms.sliding_counter()
  local function room(c, rule, now)
    if c.turns_at and now >= c.turns_at then
      c.previous, c.used, rule.changed = c.used, 0, true
      c.turns_at = window_end(rule, rule.calendar and now or c.turns_at)
    end
    if not c.previous then return rule.limit - c.used end
    local overlap = math.min(c.turns_at - now, rule.window)
    return rule.limit - c.used - math.ceil(c.previous * overlap / rule.window)
  end

  local function spend(c, rule, weight, now)
    c.turns_at = c.turns_at or window_end(rule, now)
    c.ends = c.turns_at + rule.window
    c.used = c.used + weight
  end

  local function wait(c, rule, weight, now)
    local spare = rule.limit - c.used - weight
    if spare >= 0 then return c.turns_at - now - math.floor(spare * rule.window / c.previous) end
    return c.ends - now - math.floor((rule.limit - weight) * rule.window / c.used)
  end

  return room, spend, wait
end

function algorithms.token_bucket()
  local function owed(c, rule, now)
    return c.debt and math.max(0, c.debt - math.max(0, now - c.debt_at) * rule.limit) or 0
  end

  local function room(c, rule, now) return rule.capacity - math.ceil(owed(c, rule, now) / rule.window) end

  local function spend(c, rule, weight, now)
    c.debt = math.min(owed(c, rule, now) + weight * rule.window, rule.capacity * rule.window)
    c.debt_at = math.max(now, c.debt_at or 0)
    c.ends = c.debt_at + math.min(math.ceil(c.debt / rule.limit), LONGEST_REFILL)
  end

  local function wait(c, rule, weight, now)
    local refill = math.ceil((owed(c, rule, now) - (rule.capacity - weight) * rule.window) / rule.limit)
    return math.min(math.max(0, c.debt_at - now) + refill, c.ends - now)
  end

  return room, spend, wait
end
