-- Takes the right to cache an account's plan, or joins whoever has it. Retry: safe.
-- KEYS  the cached plan
-- ARGV  1 a new lease  2 how long an unused lease lasts, in milliseconds
-- Reply the lease

redis.call('HSETNX', KEYS[1], 'lease', ARGV[1])
redis.call('PEXPIRE', KEYS[1], ARGV[2], 'NX')
return redis.call('HGET', KEYS[1], 'lease')
