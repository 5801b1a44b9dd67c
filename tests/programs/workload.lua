local words = {}
for i = 1, 5000 do words[i] = tostring(i * 7919 % 10007) end
table.sort(words)
local function fibonacci(n) return n < 2 and n or fibonacci(n - 1) + fibonacci(n - 2) end
local numbers = coroutine.wrap(function() for i = 1, 200 do coroutine.yield(i) end end)
local sum = 0
for _ = 1, 200 do
    sum = sum + numbers()
    pcall(error, "caught")
end
print(fibonacci(18), #table.concat(words, ","), sum, (("abc"):rep(100):gsub("b", "%0%0")):len())
