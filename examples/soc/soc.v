// PicoRV32, 64 KiB of RAM, a mailbox to the outside, and the accelerator on AXI4-Lite.
//
//   0x0000_0000  RAM          no wait states, so that software is as fast as this processor can be
//   0x1000_0000  mailbox      a read takes a sensor word, a write gives an actuator word
//   0x2000_0000  accelerator
module soc (
    input clk,
    input rst_n,
    input [31:0] mailbox_in,
    output reg mailbox_read,
    output reg [31:0] mailbox_out,
    output reg mailbox_write,
    output trap,
    output reg bus_error
);
  localparam RAM = 4'h0, MAILBOX = 4'h1, ACCELERATOR = 4'h2;

  wire valid, next_read, next_write;
  wire [31:0] address, wdata, next_address, next_wdata;
  wire [3:0] wstrb, next_wstrb;
  wire to_accelerator = address[31:28] == ACCELERATOR;
  wire accelerator_ready;
  wire [31:0] accelerator_rdata;
  reg [31:0] ram_rdata;

  picorv32 #(.ENABLE_FAST_MUL(1), .BARREL_SHIFTER(1), .PROGADDR_RESET(0), .STACKADDR(32'h1_0000))
  cpu (
      .clk(clk), .resetn(rst_n), .trap(trap),
      .mem_valid(valid), .mem_addr(address), .mem_wdata(wdata), .mem_wstrb(wstrb),
      .mem_ready(!to_accelerator || accelerator_ready),
      .mem_rdata(to_accelerator ? accelerator_rdata : mailbox_read ? mailbox_in : ram_rdata),
      .mem_la_read(next_read), .mem_la_write(next_write), .mem_la_addr(next_address),
      .mem_la_wdata(next_wdata), .mem_la_wstrb(next_wstrb),
      .pcpi_wr(1'b0), .pcpi_rd(32'b0), .pcpi_wait(1'b0), .pcpi_ready(1'b0), .irq(32'b0)
  );

  reg [31:0] ram[0:16383];
  integer byte_lane;
  always @(posedge clk) begin
    ram_rdata <= ram[next_address[15:2]];
    for (byte_lane = 0; byte_lane < 4; byte_lane = byte_lane + 1)
      if (next_write && next_address[31:28] == RAM && next_wstrb[byte_lane])
        ram[next_address[15:2]][8*byte_lane+:8] <= next_wdata[8*byte_lane+:8];
    mailbox_read <= next_read && next_address[31:28] == MAILBOX;
    mailbox_write <= next_write && next_address[31:28] == MAILBOX;
    mailbox_out <= next_wdata;
  end

  wire awvalid, awready, wvalid, wready, bvalid, bready, arvalid, arready, rvalid, rready;
  wire [31:0] awaddr, araddr, axi_wdata, axi_rdata;
  wire [3:0] axi_wstrb;
  wire [1:0] bresp, rresp;

  picorv32_axi_adapter adapter (
      .clk(clk), .resetn(rst_n),
      .mem_valid(valid && to_accelerator), .mem_instr(1'b0), .mem_ready(accelerator_ready),
      .mem_addr(address), .mem_wdata(wdata), .mem_wstrb(wstrb), .mem_rdata(accelerator_rdata),
      .mem_axi_awvalid(awvalid), .mem_axi_awready(awready), .mem_axi_awaddr(awaddr),
      .mem_axi_wvalid(wvalid), .mem_axi_wready(wready), .mem_axi_wdata(axi_wdata),
      .mem_axi_wstrb(axi_wstrb), .mem_axi_bvalid(bvalid), .mem_axi_bready(bready),
      .mem_axi_arvalid(arvalid), .mem_axi_arready(arready), .mem_axi_araddr(araddr),
      .mem_axi_rvalid(rvalid), .mem_axi_rready(rready), .mem_axi_rdata(axi_rdata)
  );

  accel_top accelerator (
      .clk(clk), .rst_n(rst_n),
      .s_axi_awaddr(awaddr[`ADDRESS_BITS-1:0]), .s_axi_awvalid(awvalid), .s_axi_awready(awready),
      .s_axi_wdata(axi_wdata), .s_axi_wstrb(axi_wstrb), .s_axi_wvalid(wvalid),
      .s_axi_wready(wready), .s_axi_bresp(bresp), .s_axi_bvalid(bvalid), .s_axi_bready(bready),
      .s_axi_araddr(araddr[`ADDRESS_BITS-1:0]), .s_axi_arvalid(arvalid), .s_axi_arready(arready),
      .s_axi_rdata(axi_rdata), .s_axi_rresp(rresp), .s_axi_rvalid(rvalid), .s_axi_rready(rready),
      .irq(), .action(), .action_valid()
  );

  // PicoRV32 ignores responses, so an error is brought out for the simulation to stop on.
  always @(posedge clk) bus_error <= bvalid && bresp != 0 || rvalid && rresp != 0;
endmodule
