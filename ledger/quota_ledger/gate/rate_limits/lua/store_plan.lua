-- Caches a plan that was read under a lease, unless a change of plan has destroyed the lease. Retry: safe.
-- KEYS  the cached plan
-- ARGV  1 the lease  2 the plan  3 the policy's version  4, 5 when it is good from and to, in Unix milliseconds

if redis.call('HGET', KEYS[1], 'lease') ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], 'plan', ARGV[2], 'version', ARGV[3], 'from', ARGV[4], 'to', ARGV[5])
redis.call('HDEL', KEYS[1], 'lease')
return redis.call('PEXPIRE', KEYS[1], ARGV[5] - ARGV[4])
