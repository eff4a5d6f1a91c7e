# One imaginary Wormhole card. Without a cluster, ttnn cannot pack block floats even on the host.
arch: {0: wormhole_b0}
chips: {0: [0, 0, 0, 0]}
ethernet_connections: []
chips_with_mmio: [{0: 0}]
harvesting: {0: {noc_translation: true, harvest_mask: 1}}
boardtype: {0: n150}
boards: [[{board_id: 0x100018611902010}, {board_type: n150}, {chips: [0]}]]
chip_unique_ids: {0: 1}
