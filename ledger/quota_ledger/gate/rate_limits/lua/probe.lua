-- Does, on keys of its own, what a Redis must allow to be of use: a script that writes. Retry: safe.
-- KEYS  one in each slot that the failed command named

for _, key in ipairs(KEYS) do
  redis.call('SET', key, 1, 'PX', 1000)
  redis.call('PEXPIRE', key, 1000, 'NX')
end
return #KEYS
