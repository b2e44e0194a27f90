shop_code = custom_target('shop', input: 'shop.proto', kwargs: typed_code)
typed_stock = executable('stock', 'stock.c', shop_code, dependencies: warren_protobuf)
