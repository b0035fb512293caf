"""Rivers and roads as metric graphs."""
