"""What the shards of `mix` add up to, in pieces that a release writes and loads one by one."""
