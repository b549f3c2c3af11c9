// The handshake rules of accel_top, for any manager that keeps its own side of them.
module bus_rules (
    input clk, rst_n,
    input [`ADDRESS_BITS-1:0] awaddr, araddr,
    input [31:0] wdata,
    input [3:0] wstrb,
    input awvalid, wvalid, bready, arvalid, rready,
    input [`SAMPLE_BITS-1:0] s_tdata,
    input [2:0] s_tuser,
    input s_tvalid, m_tready
);
  localparam ANSWER_CYCLES = `ANSWER_CYCLES;

  wire awready, wready, bvalid, arready, rvalid;
  wire [1:0] bresp, rresp;
  wire [31:0] rdata;
  wire s_tready, m_tvalid;
  wire [`ACTION_BITS-1:0] m_tdata;

  accel_top top (
      .clk(clk), .rst_n(rst_n),
`ifdef STREAM
      .s_axis_tdata(s_tdata), .s_axis_tuser(s_tuser), .s_axis_tvalid(s_tvalid),
      .s_axis_tready(s_tready),
      .m_axis_tdata(m_tdata), .m_axis_tvalid(m_tvalid), .m_axis_tready(m_tready),
`endif
      .s_axi_awaddr(awaddr), .s_axi_awvalid(awvalid), .s_axi_awready(awready),
      .s_axi_wdata(wdata), .s_axi_wstrb(wstrb), .s_axi_wvalid(wvalid), .s_axi_wready(wready),
      .s_axi_bresp(bresp), .s_axi_bvalid(bvalid), .s_axi_bready(bready),
      .s_axi_araddr(araddr), .s_axi_arvalid(arvalid), .s_axi_arready(arready),
      .s_axi_rdata(rdata), .s_axi_rresp(rresp), .s_axi_rvalid(rvalid), .s_axi_rready(rready)
  );

  reg started = 0;
  always @(posedge clk) started <= 1;
  always @* if (!started) assume (!rst_n);

  // Transfers that were accepted and whose response has not been taken yet.
  reg writing = 0, reading = 0;
  reg [4:0] unanswered_cycles = 0;
  // The other kind of transfer went first while this one was on offer.
  reg write_passed_over = 0, read_passed_over = 0;
  wire write_offered = awvalid && wvalid;
  wire outstanding = writing || reading;
  wire accepting = awready || arready;

  always @(posedge clk) begin
    writing <= rst_n && (awvalid && awready || writing && !(bvalid && bready));
    reading <= rst_n && (arvalid && arready || reading && !(rvalid && rready));
    unanswered_cycles <= rst_n && outstanding && !bvalid && !rvalid ? unanswered_cycles + 1 : 0;
    write_passed_over <= rst_n && write_offered && !awready && (arready || write_passed_over);
    read_passed_over <= rst_n && arvalid && !arready && (awready || read_passed_over);
  end

  always @(posedge clk) if (started && $past(rst_n)) begin
    // The manager holds what it offers.
    if ($past(awvalid && !awready)) assume (awvalid && $stable(awaddr));
    if ($past(wvalid && !wready)) assume (wvalid && $stable(wdata) && $stable(wstrb));
    if ($past(arvalid && !arready)) assume (arvalid && $stable(araddr));

    // So does the accelerator, until a reset.
    if (rst_n && $past(bvalid && !bready)) write_response_holds: assert (bvalid && $stable(bresp));
    if (rst_n && $past(rvalid && !rready))
      read_response_holds: assert (rvalid && $stable(rresp) && $stable(rdata));
`ifdef STREAM
    if (rst_n && $past(m_tvalid && !m_tready))
      action_holds: assert (m_tvalid && $stable(m_tdata));
`endif

    // No hang: an idle bus accepts an offer in the next cycle.
    if ($past(!outstanding && !accepting && (write_offered || arvalid))) accepts: assert (accepting);
  end

  // From the moment that reset falls, with no clock edge.
  always @* if (!rst_n) begin
    quiet_in_reset: assert (!bvalid && !rvalid);
`ifdef STREAM
    stream_quiet_in_reset: assert (!m_tvalid);
`endif
  end

  always @(posedge clk) if (started && !$past(rst_n)) begin
    quiet_after_reset: assert (!bvalid && !rvalid && !accepting);
`ifdef STREAM
    stream_quiet_after_reset: assert (!m_tvalid && !s_tready);
`endif
  end

  always @* if (started) begin
    address_goes_with_data: assert (awready == wready && (!awready || write_offered));
    one_transfer_at_a_time: assert (writing + reading + awready + arready + 3'd0 <= 1);
    one_response_to_each_write: assert (!bvalid || writing);
    one_response_to_each_read: assert (!rvalid || reading);
    never_exokay: assert (bresp != 1 && rresp != 1);
    answers_in_time: assert (unanswered_cycles <= ANSWER_CYCLES);
    writes_do_not_starve: assert (!(write_passed_over && arready));
    reads_do_not_starve: assert (!(read_passed_over && awready));
  end

  // Signals inside the top, which Yosys connects by name as it flattens.
  (* hierconn *) wire \top.axi_unit.serving ;
  (* hierconn *) wire \top.axi_unit.request_write ;
  (* hierconn *) wire \top.host_unit.bank_unit.waiting ;
  (* hierconn *) wire \top.host_unit.link_unit.busy ;
  (* hierconn *) wire \top.core_unit.busy ;
  (* hierconn *) wire \top.core_unit.start_valid ;
  (* hierconn *) wire \top.core_unit.access_valid ;
  (* hierconn *) wire \top.host_unit.bank_unit.writes_program ;
  (* hierconn *) wire \top.core_unit.drop ;
  (* hierconn *) wire \top.core_unit.stopping ;
`ifdef STREAM
  (* hierconn *) wire \top.host_unit.stream_unit.feeder_unit.writes_valid ;
`endif
  (* hierconn *) wire \top.axi_unit.bvalid ;
  (* hierconn *) wire \top.axi_unit.rvalid ;
  wire answering = \top.axi_unit.bvalid || \top.axi_unit.rvalid ;
  wire running = \top.core_unit.busy ;

  always @* if (started) begin
    no_memory_access_in_a_step: assert (!(running && \top.core_unit.access_valid ));
    no_program_write_in_a_step: assert (!(running && \top.host_unit.bank_unit.writes_program ));

    // These tie the state inside to what the ports have shown, so that induction closes.
    assert (\top.axi_unit.serving == (outstanding || accepting));
    assert (!(writing || awready || read_passed_over && !arready) || \top.axi_unit.request_write );
    assert (!(reading || arready || write_passed_over && !awready) || !\top.axi_unit.request_write );
    assert (!\top.host_unit.bank_unit.waiting || outstanding && !answering);
    assert (!(running || \top.core_unit.start_valid ) || \top.host_unit.link_unit.busy );
    assert (!(running && \top.core_unit.start_valid ));
    assert (running || !\top.core_unit.drop );
    assert (running || !\top.core_unit.stopping );
`ifdef STREAM
    assert (!\top.host_unit.stream_unit.feeder_unit.writes_valid || \top.host_unit.link_unit.busy && !running);
`endif

    // The assumptions leave room for every kind of answer.
    okay: cover (rvalid && rresp == 0 && rdata != 0);
    refused_in_a_step: cover (running && rvalid && rresp == 2);
    unmapped: cover (bvalid && bresp == 3);
    slow_answer: cover (unanswered_cycles > 5);
  end
endmodule
