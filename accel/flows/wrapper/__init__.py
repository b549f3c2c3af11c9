"""``accel.Scoreboard``: the model beside a core that stands inside the user's own Verilog."""
