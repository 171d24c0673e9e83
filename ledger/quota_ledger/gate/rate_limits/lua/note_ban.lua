-- Adds a ban to the list that operators see; the ban itself is in its rule's state. Retry: safe.
-- KEYS  the list, a sorted set by the ban's end
-- ARGV  1 the ban  2 its end  3 the time now, both in Unix milliseconds

local MAX_LISTED = 10000

redis.call('ZADD', KEYS[1], ARGV[2], ARGV[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', ARGV[3])
redis.call('ZREMRANGEBYRANK', KEYS[1], 0, -MAX_LISTED - 1)
return redis.call('PEXPIRE', KEYS[1], math.max(ARGV[2] - ARGV[3], redis.call('PTTL', KEYS[1])))
