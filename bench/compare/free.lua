-- Ends a lease and returns the port that it held. Takes what allocate.lua takes.
local bitmap, leases = KEYS[1], KEYS[2]
local id, first = ARGV[1], tonumber(ARGV[2])

local port = redis.call('HGET', leases, id)
if not port then
  return redis.error_reply('no such lease')
end
redis.call('SETBIT', bitmap, port - first, 0)
redis.call('HDEL', leases, id)
return tonumber(port)
