add_executable(quern-train data_set.cpp idx.cpp main.cpp network.cpp trainer.cpp)
quern_configure(quern-train)
target_link_libraries(quern-train PRIVATE quern_programs ZLIB::ZLIB)
