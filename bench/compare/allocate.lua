-- Grants a port, going round the range as portd does, and returns it.
-- KEYS: the node's bitmap; its hash of lease ids to ports, with the cursor.
-- ARGV: the lease id; the range's first port; its size.
local bitmap, leases = KEYS[1], KEYS[2]
local id, first, size = ARGV[1], tonumber(ARGV[2]), tonumber(ARGV[3])

local port, cursor = unpack(redis.call('HMGET', leases, id, 'cursor'))
if port then
  return tonumber(port)
end
if not cursor then
  -- BITPOS searches only as far as the string reaches.
  redis.call('SETBIT', bitmap, size - 1, 0)
  cursor = 0
end

local bit = redis.call('BITPOS', bitmap, 0, cursor, size - 1, 'BIT')
if bit < 0 then
  bit = redis.call('BITPOS', bitmap, 0, 0, size - 1, 'BIT')
end
if bit < 0 then
  return redis.error_reply('the range is exhausted')
end
redis.call('SETBIT', bitmap, bit, 1)
redis.call('HSET', leases, id, first + bit, 'cursor', (bit + 1) % size)
return first + bit
